import sys
from pathlib import Path
from typing import get_args

import onnxruntime
import pytest

from pipeline.cli.detect import Runtime
from pipeline.core.detections import HEAD
from pipeline.core.errors import UserError
from pipeline.core.settings.base import check_settings
from pipeline.core.settings.runtime import RuntimeName
from pipeline.core.settings.site import Site
from pipeline.inference.detector import Detector
from pipeline.inference.parallel import MAX_IN_FLIGHT, map_frames
from tests.support.bundles import colour_bundle, scene

HAS_BF16 = Path("/proc/cpuinfo").exists() and "avx512_bf16" in Path("/proc/cpuinfo").read_text()


@pytest.fixture
def bundle(tmp_path):
    return colour_bundle(tmp_path)


@pytest.mark.parametrize("runtime", [name for name in get_args(RuntimeName) if HAS_BF16 or "bf16" not in name])
def test_every_runtime_finds_the_same_boxes_in_order_on_frames_of_any_size(bundle, runtime):
    Detector(bundle, runtime=Runtime(runtime).value).self_test()
    scenes = [scene((HEAD, n % 5, n % 3, 1), size=(160 + 32 * (n % 4), 96)) for n in range(20)]
    found = map_frames(bundle, runtime, Detector.detect, (pixels for pixels, _ in scenes))
    assert [one.boxes.tolist() for one in found] == [truth.boxes.tolist() for _, truth in scenes]


def test_openvino_loads_without_its_telemetry(bundle):
    Detector(bundle, runtime="openvino")
    assert sys.modules["openvino.tools.ovc.telemetry_utils"].tm.__name__.endswith("telemetry_stub")


def test_bfloat16_is_refused_where_openvino_would_compute_in_32_bits(bundle, monkeypatch):
    Detector(bundle, runtime="openvino")
    monkeypatch.setattr("openvino.Core.get_property", lambda *_: ["FP32", "INT8"])
    with pytest.raises(UserError, match="no bfloat16"):
        Detector(bundle, runtime=Runtime("openvino-bf16").value)


@pytest.mark.parametrize(("runtime", "first"), [("onnxruntime", "CUDA"), ("onnxruntime-cpu", "CPU")])
def test_a_gpu_goes_first_where_one_is_offered(bundle, monkeypatch, runtime, first):
    asked = []
    offered = ["AzureExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: offered)
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda _, __, providers: asked.extend(providers))
    Detector(bundle, runtime=runtime)
    assert (first in str(asked[0]), asked[-1], "Azure" in str(asked)) == (True, "CPUExecutionProvider", False)


def test_a_missing_runtime_names_what_to_install(bundle, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.raises(UserError, match="pip install openvino"):
        Detector(bundle, runtime="openvino")


def test_a_source_is_read_only_a_little_ahead_and_loses_no_frame_when_it_breaks(bundle):
    read, done = [], []

    def source():
        for number in range(40):
            read.append(number)
            yield number
        raise UserError("cut off")

    with pytest.raises(UserError, match="cut off"):
        for number in map_frames(bundle, "onnxruntime", lambda _, frame: frame, source()):
            assert len(read) <= len(done) + MAX_IN_FLIGHT + 1
            done.append(number)
    assert done == read


def test_a_runtime_is_for_a_fleet_that_exists():
    with pytest.raises(UserError, match="names fleet 'pi'"):
        check_settings({"runtimes": {"pi": {"runtime": "openvino"}}}, Site, "site.yaml")
