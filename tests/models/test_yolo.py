import math

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from pipeline.core.settings.params import Params
from pipeline.models.anchors import choose_anchors
from pipeline.models.assignment import PictureTruth, Targets
from pipeline.models.box_losses import circumcircle_loss, squared_error
from pipeline.models.darknet import ShuffleGhost
from pipeline.models.layers import Units
from pipeline.models.networks import build_loss, build_network
from pipeline.models.weights import load_weights, save_weights, shares_backbone, shares_network
from pipeline.models.yolo_loss import match_anchors

BOXES = st.tuples(*[st.integers(0, 40)] * 2, *[st.integers(1, 40)] * 2).map(
    lambda box: torch.tensor([[*box[:2], box[0] + box[2], box[1] + box[3]]]).double()
)


def tiny(preset, classes=("helmet", "head")):
    return build_network(Params(preset=preset, model={"width": 8}).model, classes)


def truth(boxes=(), excused=(False, False)):
    return Targets.of([PictureTruth(boxes, [1] * len(boxes), [[0, 0, 64, 64]], [excused])], 2)


@given(BOXES, BOXES)
def test_crd_is_least_only_at_the_true_box(box, true):
    assume(not torch.equal(box, true))
    assert circumcircle_loss(box, true) > 1e-6 > circumcircle_loss(true, true).abs()


def test_crd_and_squared_error_by_hand():
    small, large = torch.tensor([[0.0, 0, 3, 4]]), torch.tensor([[0.0, 0, 6, 8]])
    assert circumcircle_loss(small, large).item() == pytest.approx(1 - 1 / 4 + 1 / 2)
    expected = 0.75**2 + 1 + 2 * math.log(2) ** 2
    assert squared_error(small, large, torch.tensor([[2.0]])).item() == pytest.approx(expected)


@pytest.mark.parametrize("rule", ["euclidean", "iou", "diou", "median"])
def test_k_means_finds_the_clusters(rule):
    centres = np.array([[10, 12], [60, 30], [100, 200]])
    sizes = np.repeat(centres, 200, axis=0) * np.random.default_rng(0).uniform(0.9, 1.1, (600, 2))
    assert choose_anchors(sizes, 3, rule) == pytest.approx(centres, rel=0.02)
    assert choose_anchors(sizes[:1], 9, rule) == pytest.approx(np.repeat(sizes[:1], 9, axis=0))


def test_medians_resist_an_outlier():
    sizes = np.array([[10.0, 10]] * 4 + [[510, 510]])
    assert (choose_anchors(sizes, 1, "median").tolist(), choose_anchors(sizes, 1, "iou")[0, 0]) == ([[10, 10]], 110)


def test_yolov3_matches_one_anchor_and_yolov5_its_neighbours_too():
    found, box = tiny("yolov3").eval()(torch.zeros(1, 64, 64, 3)), truth([[10, 12, 26, 42]])  # centred on (18, 27)
    alone, several = (match_anchors(found.boxes, found.anchors, box, neighbours=on).aim[0] > 0 for on in (False, True))
    assert found.anchors[alone].tolist() == [[20, 28, 8, 16, 30]]
    finest = found.anchors[several & (found.anchors[:, 2] == 8)]
    assert (len(finest), finest[:, :2].unique(dim=0).tolist()) == (9, [[12, 28], [20, 20], [20, 28]])


def test_a_class_that_was_not_looked_for_is_not_punished():
    params, found = Params(preset="yolov5"), tiny("yolov5").eval()(torch.zeros(1, 64, 64, 3))
    losses = build_loss(params.model, params.train)(found, truth(excused=(False, True)))
    (gradient,) = torch.autograd.grad(sum(losses), found.logits)
    assert (gradient[..., 0] > 0).all() and (gradient[..., 1] == 0).all()


def test_a_shuffle_unit_deals_the_untouched_half_among_the_other():
    feature = torch.rand(2, 16, 4, 6)
    assert torch.equal(ShuffleGhost(16, Units("relu"))(feature)[:, ::2], feature[:, :8])


def test_a_warm_start_keeps_the_anchors_and_each_class_s_scores(tmp_path):
    old, new, file = tiny("yolov3-wh"), tiny("yolov3-wh", ("head", "cap", "helmet")), tmp_path / "weights"
    old.sizes *= 2
    save_weights(old, file)
    load_weights(new, file)
    images = torch.randint(255, (1, 64, 64, 3))
    before, after = old.eval()(images), new.eval()(images)
    torch.testing.assert_close(after.logits[..., [2, 0]], before.logits, atol=1e-3, rtol=0)
    assert torch.equal(after.anchors, before.anchors)
    assert not shares_backbone(file, tiny("yolov3").settings)


def test_a_gated_champion_starts_off_a_network_without_squeeze_excite(tmp_path):
    settings = [Params(phi=0, model={"squeeze_excite": on, "width": 8, "depth": 1}).model for on in (True, False)]
    (gated, plain), file = (build_network(one, ("head",)) for one in settings), tmp_path / "weights"
    images = torch.randint(255, (1, 64, 64, 3))
    for norm in (module for module in gated.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        norm.momentum = 1.0
    gated(torch.randint(255, (4, 64, 64, 3)))  # real statistics, or the outputs would not depend on the backbone
    save_weights(gated, file)
    load_weights(gated, file)
    load_weights(plain, file, images)
    torch.testing.assert_close(plain.eval()(images).boxes, gated.eval()(images).boxes, atol=0.01, rtol=0)
    assert shares_network(file, plain.settings)
    save_weights(plain, file)
    assert not shares_backbone(file, gated.settings)
