import cv2
import numpy as np
import pytest

from pipeline.cameras.scenes import find_change, is_grey, thumbnail
from pipeline.cameras.zones import apply_masks

YARD = cv2.resize(np.random.default_rng(0).integers(80, 140, (18, 32, 3), dtype=np.uint8), (1920, 1080))


def filmed(pixels, seed, brighter=0):
    noise = np.random.default_rng(seed).integers(-12, 13, pixels.shape, dtype=np.int16)
    return (pixels + noise + brighter).clip(0, 255).astype(np.uint8)


def with_person(height):
    pixels = YARD.copy()
    pixels[500 : 500 + height, 900 : 900 + height // 3] = 50
    return pixels


def change(before, after, brighter=0):
    return find_change(thumbnail(filmed(before, 1)), thumbnail(filmed(after, 2, brighter)), 1080)


@pytest.mark.parametrize("brighter", [0, 20])
def test_noise_and_exposure_are_no_change(brighter):
    assert change(YARD, YARD, brighter) is None


def test_one_small_person_is_a_change():
    [region] = change(YARD, with_person(30)).regions
    assert region == pytest.approx([900, 500, 910, 530], abs=8)


def test_a_person_arrives_but_does_not_arrive_by_leaving():
    assert len(change(YARD, with_person(120)).arrivals) == 1
    left = change(with_person(120), YARD)
    assert (len(left.regions), len(left.arrivals)) == (1, 0)


def test_a_printed_clock_is_no_arrival():
    clocks = [cv2.putText(YARD.copy(), text, (40, 70), 0, 1.6, (255,) * 3, 3) for text in ("14:30:11", "14:30:48")]
    assert len(change(*clocks).arrivals) == 0


def test_another_view_or_size_changes_everything():
    assert change(YARD, YARD[::-1]).everything
    assert change(YARD, YARD[:, :1000]).everything


def test_change_counts_only_inside_the_zone():
    before, after = thumbnail(YARD), thumbnail(with_person(120))
    assert find_change(before, after, 1080, [(0, 0), (0.4, 0), (0, 1)]) is None
    assert len(find_change(before, after, 1080, [(0.4, 0), (1, 0), (0.4, 1)]).arrivals) == 1


def test_a_large_mask_turns_neither_noise_nor_exposure_into_change():
    masked = apply_masks(YARD, [[(0, 0), (0.7, 0), (0.7, 1), (0, 1)]])
    before, after = (thumbnail(np.where(masked, filmed(YARD, seed, 20 * seed), 0)) for seed in (0, 1))
    assert find_change(before, after, 1080) is None


def test_infrared_is_grey():
    assert is_grey(YARD[..., :1].repeat(3, axis=2)) and not is_grey(YARD)
