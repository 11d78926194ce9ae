from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.core.detections import Detections
from pipeline.core.settings.params import Params
from pipeline.training.conditions import degrade
from pipeline.training.hair import paint_hair
from pipeline.training.mosaic import Mosaics, frame_shares
from tests.support.samples import square_samples

PARAMS = Params(train={"degrade": 0, "turn_away": 0, "batch": 4})


@pytest.mark.parametrize("size", [(160, 96), (96, 400), (1280, 720)], ids=["small", "portrait", "shrunk"])
def test_every_box_sits_on_its_object_and_every_object_has_a_box(tmp_path, size):
    mosaics = Mosaics(square_samples(tmp_path, size=size), PARAMS)
    for number in range(6):
        pictures, targets = mosaics[number]
        for picture, boxes, classes, ignored, excused in zip(pictures, *targets, strict=True):
            boxes, classes = boxes[classes >= 0], classes[classes >= 0]
            redness = picture[..., 0].int() - picture[..., 1].int()
            for (left, top, right, bottom), label in zip(boxes.round().int(), classes, strict=True):
                assert (redness[top + 1 : bottom - 1, left + 1 : right - 1] * (2 * label - 1) > 50).float().mean() > 0.9
            for left, top, right, bottom in torch.cat([boxes, ignored[excused.all(1)]]):
                redness[max(0, int(top) - 3) : int(bottom) + 4, max(0, int(left) - 3) : int(right) + 4] = 0
            assert redness.abs().max() < 100


def test_a_batch_depends_on_the_seed_and_its_number_alone(tmp_path):
    samples = square_samples(tmp_path)
    first, again = Mosaics(samples, PARAMS), Mosaics(samples, PARAMS)
    assert not torch.equal(first[0][0], first[1][0])
    assert torch.equal(first[1][0], again[1][0])


def test_unsure_boxes_and_classes_that_nobody_looked_for_are_ignored(tmp_path):
    samples = [
        replace(sample, covers=("helmet",), truth=Detections.of(sample.truth.boxes, ["unsure", "unsure"]))
        for sample in square_samples(tmp_path)
    ]
    targets = Mosaics(samples, PARAMS)[0][1]
    assert not targets.real.any()
    assert {tuple(row) for row in targets.excused.flatten(0, 1).tolist() if any(row)} == {(True, True), (False, True)}


def test_a_plant_with_few_frames_is_replayed_more_than_its_share(tmp_path):
    (sample,) = square_samples(tmp_path, count=1)
    samples = [replace(sample, plant="large")] * 90 + [replace(sample, plant="small")] * 10
    shares = Counter()
    for one, share in zip(samples, frame_shares(samples), strict=True):
        shares[one.plant] += share
    assert shares["small"] / shares.total() == pytest.approx(0.25)


def test_degrading_changes_the_picture_but_not_its_shape():
    random = np.random.default_rng(0)
    pixels = random.integers(0, 255, (17, 33, 3), dtype=np.uint8)
    for degraded in (degrade(pixels, random) for _ in range(40)):
        assert (degraded.shape, degraded.dtype, np.array_equal(degraded, pixels)) == (pixels.shape, np.uint8, False)


@pytest.mark.parametrize("bare", [True, False])
def test_hair_covers_the_face_but_never_a_helmet(bare):
    random = np.random.default_rng(0)
    for _ in range(20):
        pixels = np.full((120, 90, 3), (0, 0, 255), dtype=np.uint8)
        paint_hair(pixels, np.array([30.0, 20, 60, 60]), random, bare=bare)
        painted = pixels[..., 2] < 255
        assert painted[44:48, 42:48].all()
        assert painted[20:40].any() == bare
        assert not painted[:18].any() and not painted[85:].any()


def test_painting_hair_leaves_the_cached_frames_alone(tmp_path):
    mosaics = Mosaics(square_samples(tmp_path, count=2), Params(train={"turn_away": 1}))
    assert torch.equal(mosaics[0][0], mosaics[0][0])
