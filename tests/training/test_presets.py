"""Each preset, at a tiny width and from random weights, through the one loop and the one export."""

import numpy as np
import pytest
import torch
from PIL import Image

from pipeline.core.detections import Detections
from pipeline.core.samples import Location, Sample
from pipeline.core.settings.params import Params
from pipeline.core.settings.presets import PRESETS, overlay
from pipeline.evaluation.metrics import average_precision
from pipeline.inference.bundle import MODEL_FILE
from pipeline.inference.detector import Detector
from pipeline.inference.nms import suppress
from pipeline.inference.runtimes import load_network
from pipeline.models import networks
from pipeline.models.assignment import PictureTruth, Targets
from pipeline.models.weights import open_model
from pipeline.training import budget, job
from pipeline.training.export import Deployed, export_bundle
from pipeline.training.mosaic import Mosaics
from tests.support.bundles import scene

TINY_EFFICIENTDET = {"backbone": "efficientnet_b0", "width": 16, "head_depth": 1}
RECIPE = {"learning_rate": 1e-2, "frozen_steps": 0, "schedule": "linear", "distil": {"enabled": False}}


PICTURES = [[[3, 5, 23, 29], [30, 28, 60, 62]], [[33, 2, 59, 24], [6, 37, 24, 57]], [[9, 27, 37, 59], [39, 6, 61, 32]]]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Each has a red `head` and a green `helmet`."""
    folder, made = tmp_path_factory.mktemp("pictures"), []
    for index, boxes in enumerate(PICTURES):
        picture, file = Image.fromarray(scene(size=(64, 64), seed=index)[0]), folder / f"{index}.png"
        picture.paste("red", boxes[0])
        picture.paste("lime", boxes[1])
        picture.save(file)
        place = {"frame": str(index), "group": str(index), "split": "train", "location": Location(file)}
        truth = Detections.of(boxes, ["head", "helmet"])
        made.append(Sample(width=64, height=64, truth=truth, covers=Params().classes, **place))
    return made


@pytest.fixture(autouse=True)
def one_thread():
    """Quicker at this size, and the result does not depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def whole_pictures(mosaics, number):
    """The same few pictures at every step, as they are."""
    truths = [PictureTruth(s.truth.boxes, [*map(mosaics.classes.index, s.truth.labels)]) for s in mosaics.samples]
    targets = Targets.of(truths, len(mosaics.classes))
    return torch.from_numpy(np.stack([sample.pixels() for sample in mosaics.samples])), targets


@pytest.mark.parametrize("preset", PRESETS)
def test_it_overfits_a_few_pictures_and_matches_its_export(preset, samples, tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "WARM_UP_STEPS", 2)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # at this size it is slower
    monkeypatch.setattr(Mosaics, "__getitem__", whole_pictures)
    monkeypatch.setattr(job, "build_network", lambda model, classes, *_: networks.build_network(model, classes))
    model = TINY_EFFICIENTDET if preset.startswith("cross") else {"width": 16 if preset == "edge-nano" else 8}
    steps = {"cross-d1-paper": 40, "cross-d1": 70}.get(preset, 110)
    changes = {"steps": steps, "frozen_stages": 0, "frozen_depthwise": False, "cross_iteration": {"burn_in": steps - 2}}
    params = Params(preset=preset, model=model, train=overlay(RECIPE, changes))
    weights = tmp_path / "weights"
    trained = job.train_weights(samples, params, weights=weights, reports=tmp_path, checkpoints=tmp_path)
    bundle = export_bundle(weights, params.preprocessing, trained.lineage, tmp_path / "bundle")

    detector = Detector(bundle, threads=1)
    found = [suppress(detector.candidates(sample.pixels()), 0.5) for sample in samples]
    assert average_precision(samples, found, params.classes).ap50 > 0.9
    oblong, _ = scene(("head", 1, 1, 1), size=(224, 160))  # another shape than it was trained or traced on
    boxes, scores = load_network(bundle.folder / MODEL_FILE, "onnxruntime", 1)(oblong)
    expected_boxes, expected_scores = Deployed(open_model(weights)).run(oblong)
    np.testing.assert_allclose(scores, expected_scores, atol=1e-3)
    np.testing.assert_allclose(boxes, expected_boxes, rtol=1e-3, atol=0.1)


TWO_STAGES_OFF = {"frozen_half": False, "thawed_rate": 1, "backbone_rate": 0.25}
SWITCHES = {
    "cbam-yolov5": {
        "model": {"yolo": {"cbam": "none", "stem": "focus", "upsampling": "nearest"}},
        "train": TWO_STAGES_OFF,
    },
    "attention-yolov3": {
        "model": {"yolo": {"self_attention": False}},
        "train": TWO_STAGES_OFF | {"box_loss": "mse", "favour_small": False},
    },
    "yolov3-wh": {
        "model": {"yolo": {"separable": False, "fine_level": False, "far_fusion": False}},
        "preprocessing": {"size": 416},
    },
    "snam-yolov5": {
        "model": {"activation": "swish", "yolo": {"shuffle_ghost": False, "separable": False, "ac_fpn": False}},
        "train": {"box_loss": "giou"},
    },
}


@pytest.mark.parametrize("preset", SWITCHES)
def test_a_paper_s_changes_switch_off_to_its_baseline(preset):
    off = overlay(SWITCHES[preset], {"train": {"anchors": "coco"}, "sweep": {"nms": ["plain"]}})
    baseline = Params(preset="yolov3" if "yolov3" in preset else "yolov5")
    assert Params(preset=preset, **off).model_copy(update={"preset": baseline.preset}) == baseline


@pytest.mark.parametrize(("preset", "phi", "millions"), [("yolov3", 3, 61.9), ("yolov5", 1, 7.2), ("yolov5", 3, 46.5)])
def test_the_baselines_have_their_published_sizes(preset, phi, millions):
    with torch.device("meta"):
        model = networks.build_network(Params(preset=preset, phi=phi).model, tuple(map(str, range(80))))
    assert sum(map(torch.numel, model.parameters())) / 1e6 == pytest.approx(millions, abs=0.1)


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "cbam-yolov5", "model": {"yolo": {"cbam": "backbone", "fine_level": True}}},
        {"preset": "attention-yolov3", "model": {"backbone": "resnet18", "blocks": 1}},
        {"preset": "yolov3-wh", "model": {"backbone": "mobilenetv4_conv_small"}},
        {"preset": "snam-yolov5", "model": {"backbone": "efficientnet_b0"}, "train": {"box_loss": "ciou"}},
        {"model": {"backbone": "csp-darknet"}},
    ],
)
def test_parts_combine_and_a_frozen_backbone_computes_the_same(settings):
    plain = {"yolo": {"shuffle_ghost": False}} if settings.get("preset") == "snam-yolov5" else {}
    params = Params(**overlay(settings, {"model": {"width": 8} | plain}))
    model, images = networks.build_network(params.model, params.classes), torch.randint(255, (1, 64, 96, 3))
    with torch.no_grad():
        expected = model.eval()(images)
        model.backbone.freeze(len(model.backbone.stages))
        model.backbone.train()
        torch.testing.assert_close(model(images).boxes, expected.boxes, rtol=1e-3, atol=1e-2)
    assert expected.anchors[:, :2].amax(0).tolist() in ([92, 60], [94, 62])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model": {"yolo": {"ac_fpn": True}}}, "needs `neck: yolov3`"),
        ({"preset": "snam-yolov5", "model": {"backbone": "resnet18"}}, "needs `backbone: csp-darknet`"),
        ({"model": {"backbone": "vit_base_patch16_224"}}, "must be darknet"),
        ({"preset": "yolov5", "train": {"distil": {"enabled": True}}}, "every to null"),
        ({"tournament": {"presets": ["yolov9"]}}, "no preset is named"),
        ({"tournament": {"variants": {"long": {"train": {"minutes": 600}}}}}, "not the budget"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        Params(**settings)
