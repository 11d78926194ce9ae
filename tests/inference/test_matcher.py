import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.inference.matcher import CROP_HEIGHT, CROP_WIDTH, body_box, crop_body, in_plain_view


@given(st.integers(1, 200), st.integers(1, 200), st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_any_head_in_any_frame_gives_a_crop_of_its_pixels(width, height, corners):
    head = np.sort(np.reshape(corners, (2, 2)), axis=0).ravel() * ([width, height] * 2)
    crop = crop_body(np.full((height, width, 3), 77, dtype=np.uint8), head)
    assert crop.shape == (CROP_HEIGHT, CROP_WIDTH, 3)
    assert (crop == 77).all()


def test_a_body_keeps_its_place_in_the_crop_when_the_frame_cuts_it():
    pixels, head = np.zeros((400, 300, 3), dtype=np.uint8), np.array([100.0, 50, 140, 90])
    pixels[130:170, 110:130] = 255
    assert body_box(head).tolist() == [76, 50, 164, 290]
    whole, cut = crop_body(pixels, head), crop_body(pixels[:200, 98:], head - [98, 0, 98, 0])
    assert whole[40, 16, 0] == 255
    assert np.abs(whole.astype(int) - cut).mean() < 1


def test_people_who_hide_each_other_or_are_cut_off_are_not_in_plain_view():
    pixels = np.zeros((200, 400, 3), dtype=np.uint8)
    heads = [np.array([x, y, x + 20, y + 20.0]) for x, y in [(50, 10), (65, 20), (200, 10), (240, 10), (330, 150)]]
    assert in_plain_view(pixels, heads) == [False, False, True, True, False]
    assert in_plain_view(pixels, []) == []
