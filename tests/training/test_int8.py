import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from pipeline.core.detections import HEAD, HELMET, Detections
from pipeline.core.settings.params import Params
from pipeline.evaluation.stages import sweep_bundle
from pipeline.inference.bundle import MODEL_FILE, Bundle
from pipeline.inference.detector import Detector
from pipeline.inference.starter import STARTER_BUNDLE
from pipeline.training import int8
from pipeline.training.quantise import quantise_bundle
from tests.support.bundles import colour_bundle, scene
from tests.support.coco import sample
from tests.support.samples import square_samples

PARAMS = Params(budgets={"false_alarms_per_frame": 2}, sweep={"min_boxes": 1})


def test_the_real_network_keeps_its_scores_with_weights_that_cannot_overflow(tmp_path):
    starter = Bundle.open(STARTER_BUNDLE)
    frames = [scene((HEAD, n % 3, 1, 1), (HELMET, 3, n % 4, 0.7), size=(128, 128), seed=n)[0] for n in range(5)]
    small = quantise_bundle(starter, frames[1:], tmp_path)
    assert small.manifest.lineage.int8_of == starter.id != small.id
    constants = map(numpy_helper.to_array, onnx.load(tmp_path / MODEL_FILE).graph.initializer)
    kernels = [one for one in constants if one.dtype == np.int8 and one.ndim == 4]
    assert len(kernels) > 40
    assert max(int(np.abs(one).max()) for one in kernels) * 255 * 2 < 2**15

    detector = Detector(small, runtime="openvino")
    detector.self_test()
    exact, rounded = (one.candidates(frames[0], 0).scores for one in (Detector(starter), detector))
    assert rounded[:20] == pytest.approx(exact[:20], abs=0.05)
    assert rounded.mean() == pytest.approx(exact.mean(), rel=0.2)


def test_calibration_takes_train_frames_of_every_camera_before_imported_photos():
    def frames(count, **fields):
        return [sample(Detections.of(), f"{fields}-{n}", **{"split": "train"} | fields) for n in range(count)]

    busy, quiet = frames(200, plant="a", camera="busy"), frames(5, plant="b", camera="quiet")
    chosen = int8.calibration_samples([*frames(99), *frames(99, plant="a", split="test"), *busy, *quiet])
    assert [sum(one.camera == name for one in chosen) for name in ("busy", "quiet")] == [59, 5]
    assert len(chosen) == 64


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    samples = square_samples(folder, count=9)
    val = [one for one in samples if one.split == "val"]
    return sweep_bundle(colour_bundle(folder / "raw"), val, PARAMS, folder / "float", folder), folder, samples


@pytest.mark.parametrize(
    ("faster", "gain", "kept", "words"),
    [(True, 1, True, "AP50 on val is 1.000"), (False, 1, False, "not provably faster"), (True, 0, False, "loses more")],
)
def test_int8_is_kept_only_if_it_is_faster_and_as_accurate(swept, tmp_path, monkeypatch, faster, gain, kept, words):
    monkeypatch.setattr(int8, "is_faster", lambda *_: faster)  # a test cannot rely on timing
    if not gain:
        monkeypatch.setattr(int8, "quantise_bundle", lambda _, __, folder: colour_bundle(folder, gain=0))
    outputs = tmp_path / "int8", tmp_path / "int8-sweep"
    trial = int8.try_int8(*swept, PARAMS, "onnxruntime", *outputs)
    assert (trial.kept, outputs[0].exists()) == (kept, kept)
    assert words in trial.reason
