import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.images import decode_image
from pipeline.mining.duplicates import Sketch
from pipeline.simulation.night import night_jpeg
from pipeline.simulation.scenes import draw_scene
from pipeline.training.conditions import add_noise, recolour

NOBODY = np.empty((0, 4))
HALL = cv2.resize(draw_scene(0, np.random.default_rng(0))[0], (1920, 1080))
EMPTY = Sketch.of(HALL, NOBODY)


def with_person(left, top):
    pixels = HALL.copy()
    pixels[top : top + 30, left : left + 12] += 45
    return pixels


def test_noise_exposure_and_a_printed_clock_make_no_new_frame():
    later = add_noise(recolour(HALL, lift=12), 6, np.random.default_rng(1))
    cv2.putText(later, "14:30:05", (40, 70), cv2.FONT_HERSHEY_SIMPLEX, 2, (255, 255, 255), 4)
    assert Sketch.of(later, NOBODY).repeats(Sketch.from_bytes(EMPTY.to_bytes()))


@given(st.integers(0, 1908), st.integers(140, 910))
def test_one_person_30_pixels_tall_makes_a_new_frame_even_if_no_model_saw_them(left, top):
    assert not Sketch.of(with_person(left, top), NOBODY).repeats(EMPTY)


@pytest.mark.parametrize("top", [10, 1040])
def test_so_does_a_person_where_a_clock_may_be_once_anything_noticed_them(top):
    sketch = Sketch.of(with_person(900, top), np.array([[900.0, top, 912, top + 12]]))
    assert not sketch.repeats(EMPTY) and not EMPTY.repeats(sketch)


def test_noisy_night_footage_repeats_only_where_the_workers_do():
    random = np.random.default_rng(2)
    first, second = (draw_scene(0, random)[0] for _ in range(2))
    one, again, other = (Sketch.of(decode_image(night_jpeg(p, random)), NOBODY) for p in (first, first, second))
    assert one.repeats(again) and not one.repeats(other) and not one.repeats(EMPTY)
