import math

import pytest
import torch

from pipeline.core.settings.training import Ghm, TrainSettings
from pipeline.models.assignment import PictureTruth, Targets, assign
from pipeline.models.detector import Predictions
from pipeline.models.losses import DetectionLoss, GhmC, focal_loss

# Errors of 0.1, 0.1 and 0.2 share the first of four bins; the positive's 0.6 is alone in the third.
SCORES, TARGETS = torch.tensor([0.1, 0.1, 0.2, 0.4]), torch.tensor([0.0, 0, 0, 1])
EASY, HARD = -2 * math.log(0.9) - math.log(0.8), -math.log(0.4)


def test_ghm_as_published():
    loss = GhmC(Ghm(bins=4, exponent=1, normalise="bins"))(SCORES.logit(), TARGETS)
    assert loss.item() == pytest.approx((EASY / 3 + HARD / 1) / 2)


def test_tempered_ghm():
    assert GhmC(Ghm(bins=4))(SCORES.logit(), TARGETS).item() == pytest.approx(EASY / math.sqrt(3) + HARD)


def test_ghm_counts_are_a_moving_average_that_a_checkpoint_keeps():
    first, resumed = GhmC(Ghm(bins=4)), GhmC(Ghm(bins=4))
    first(SCORES.logit(), TARGETS)
    resumed.load_state_dict(first.state_dict())
    resumed(torch.full((7,), 0.1).logit(), torch.zeros(7))
    assert resumed.counts.tolist() == [0.75 * 3 + 0.25 * 7, 0, 1, 0]


def test_focal_loss():
    expected = -2 * 0.01 * math.log(0.9) - 0.04 * math.log(0.8) + 0.36 * HARD
    assert focal_loss(SCORES.logit(), TARGETS).item() == pytest.approx(expected)


ANCHORS = torch.tensor([[x + 4.0, y + 4, 8] for y in range(0, 64, 8) for x in range(0, 64, 8)])
BOXES = torch.cat([ANCHORS[:, :2] - 10, ANCHORS[:, :2] + 10], dim=1)


def quality_of(*pictures):
    count = len(pictures)
    return assign(torch.zeros(count, 64, 2), BOXES.expand(count, -1, -1), ANCHORS, Targets.of(pictures, 2)).quality


def test_the_location_that_fits_best_aims_highest():
    (quality,) = quality_of(PictureTruth([[10, 10, 30, 30]], [1]))
    assert ANCHORS[quality[:, 1].argmax(), :2].tolist() == [20, 20]
    assert (quality[:, 1].max().item(), (quality > 0).sum(0).tolist()) == (1, [0, 7])


def test_a_box_between_locations_still_gets_one():
    assert (quality_of(PictureTruth([[5, 5, 10, 10]], [0])) > 0).sum() == 1


def test_padding_changes_no_picture_s_assignment():
    one, two = PictureTruth([[1, 2, 20, 23]], [1]), PictureTruth([[9, 8, 31, 30], [30, 35, 62, 61]], [0, 1])
    pictures = [one, PictureTruth(), two]
    assert torch.equal(quality_of(*pictures), torch.cat([quality_of(picture) for picture in pictures]))
    assert not quality_of(PictureTruth()).any()


def test_an_ignored_region_teaches_nothing_about_its_classes():
    logits = torch.zeros(1, 64, 2, requires_grad=True)
    truth = Targets.of([PictureTruth(ignored=[[0, 0, 64, 32]], excused=[[False, True]])], 2)
    sum(DetectionLoss(TrainSettings())(Predictions(logits, BOXES[None], ANCHORS), truth)).backward()
    assert (logits.grad[0] > 0).tolist() == [[True, False]] * 32 + [[True, True]] * 32
