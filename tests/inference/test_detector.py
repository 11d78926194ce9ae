import json

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.detections import HEAD, Detections
from pipeline.core.errors import UserError
from pipeline.inference.bundle import MATCHER_FILE, Bundle
from pipeline.inference.detector import Detector
from pipeline.inference.nms import suppress
from pipeline.inference.starter import STARTER_BUNDLE, STARTER_WEIGHTS
from tests.support.bundles import colour_bundle, scene


@given(st.integers(0, 10**6), st.floats(0.1, 0.9))
def test_nms_agrees_with_torchvision(seed, iou):
    random = np.random.default_rng(seed)
    corners, classes, scores = random.uniform(0, 40, (40, 2)), random.integers(0, 2, 40), random.random(40)
    boxes = np.hstack([corners, corners + random.uniform(5, 30, (40, 2))])
    kept = torchvision.ops.batched_nms(*map(torch.from_numpy, (boxes, scores, classes)), iou)
    assert suppress(Detections.of(boxes, classes.astype(str), scores), iou).scores.tolist() == scores[kept].tolist()


def test_diou_keeps_a_neighbour_that_plain_nms_drops():
    # IoU is 1/3, less 5^2 / (15^2 + 10^2) for DIoU: 0.256.
    pair = Detections.of([[0, 0, 10, 10], [5, 0, 15, 10]], [HEAD, HEAD], [0.9, 0.8])
    assert [len(suppress(pair, 0.3, kind)) for kind in ("plain", "diou")] == [1, 2]


@pytest.mark.parametrize("size", [(640, 350), (350, 640)], ids=["landscape", "portrait"])
@pytest.mark.parametrize("scale", [1, 3])
def test_boxes_come_back_in_the_frame_s_own_pixels(tmp_path, size, scale):
    pixels, truth = scene((HEAD, 7, 3, 1), size=size)
    found = Detector(colour_bundle(tmp_path)).detect(pixels.repeat(scale, 0).repeat(scale, 1))
    assert found.boxes.tolist() == (truth.boxes * scale).tolist()


def test_a_changed_network_is_refused(tmp_path):
    colour_bundle(tmp_path)
    with (tmp_path / "model.onnx").open("ab") as file:
        file.write(b"\0")
    with pytest.raises(UserError, match="does not match"):
        Bundle.open(tmp_path)


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    manifest = colour_bundle(tmp_path).manifest.model_dump()
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"format": 2}))
    with pytest.raises(UserError, match="upgrade"):
        Bundle.open(tmp_path)


def test_the_self_test_notices_other_outputs(tmp_path):
    good, blind = colour_bundle(tmp_path / "good"), colour_bundle(tmp_path / "blind", gain=0)
    manifest = blind.manifest.model_copy(update={"self_test": good.manifest.self_test})
    with pytest.raises(UserError, match="self-test"):
        Detector(Bundle.create(tmp_path / "mixed", (blind.folder / "model.onnx").read_bytes(), manifest)).self_test()


def test_the_starter_is_small_sound_and_quiet_on_a_blank_frame():
    assert sum(file.stat().st_size for file in [STARTER_WEIGHTS, *STARTER_BUNDLE.iterdir()]) < 30_000_000
    detector = Detector(Bundle.open(STARTER_BUNDLE))
    detector.self_test()
    assert [len(detector.detect(np.full((360, 640, 3), level, dtype=np.uint8))) for level in (0, 128, 255)] == [0] * 3


def test_an_extra_file_travels_with_its_bundle_and_is_checked(tmp_path):
    plain = colour_bundle(tmp_path / "plain")
    extra = plain.with_extra(MATCHER_FILE, b"matcher", tmp_path / "extra")
    swept = extra.with_thresholds(plain.manifest.thresholds, tmp_path / "swept")
    assert swept.id == extra.id != plain.id
    (swept.folder / MATCHER_FILE).unlink()
    with pytest.raises(UserError, match="onnx is missing"):
        Bundle.open(swept.folder)
