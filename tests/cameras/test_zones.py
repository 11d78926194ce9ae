import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.cameras.files import list_files
from pipeline.cameras.readers import Source, open_frames
from pipeline.cameras.video import Bookmark, recording_keyframes
from pipeline.cameras.zones import apply_masks, in_zone, parse_polygon
from pipeline.core.errors import UserError
from pipeline.core.settings.base import check_settings
from pipeline.core.settings.cameras import Camera
from tests.support.bundles import scene
from tests.support.footage import write_still, write_video

TOP = parse_polygon("0,0 1,0.25")
triangles = st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=3, max_size=3)


@given(st.lists(triangles, min_size=1, max_size=3), st.integers(8, 60), st.integers(8, 60))
def test_every_pixel_inside_any_mask_is_black(masks, width, height):
    pixels = np.full((height, width, 3), 200, np.uint8)
    masked = apply_masks(pixels, masks * 2)
    rows, columns = np.indices((height, width)).reshape(2, -1)
    cells = np.stack([columns, rows, columns + 1, rows + 1], axis=1).astype(float)
    for mask in masks:
        assert not masked.reshape(-1, 3)[in_zone(cells, mask, width, height)].any()
    assert pixels.all()


def test_a_box_is_in_a_zone_by_its_centre():
    boxes = np.array([[0, 0, 10, 40], [0, 20, 10, 40], [90, 0, 110, 50.0]])
    assert in_zone(boxes, TOP, 100, 100).tolist() == [True, False, True]
    assert in_zone(boxes, None, 100, 100).all() and in_zone(boxes[:0], TOP, 100, 100).shape == (0,)


def test_every_way_to_a_files_picture_is_masked_upright(tmp_path):
    write_still(tmp_path / "a.jpg", scene()[0])
    write_video(tmp_path / "b.mp4", [scene()[0]] * 5, rotation=-90)
    source = Source(str(tmp_path), masks=[TOP])
    [step] = recording_keyframes(list_files(source, print)[1], 60, Bookmark(), lambda _: True)
    frames = [*open_frames(source), step.frame, *step.frame.burst()]
    assert len(frames) == 10
    for frame in frames:
        assert frame.jpeg is None and frame.pixels.shape[:2] == (frame.height, frame.width)
        for picture in (frame.pixels, frame.thumbnail):
            assert not picture[: frame.height // 4].any() and picture[frame.height // 3 :].all()


@pytest.mark.parametrize("text", ["0,0 1,0.25", "0% 0%; 100% 25%", "[[0, 0], [1, 0], [1, .25], [0, .25]]"])
def test_corners_as_people_write_them(text):
    assert parse_polygon(text) == [(0, 0), (1, 0), (1, 0.25), (0, 0.25)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("left half", "not a list of corners"),
        ("0,0 1,0 1", "not a list of corners"),
        ("0,0 640,360", "divide pixels"),
        ("0,0 1,0 0,1 1,1", "crosses itself"),
        ("0,0 0.5,0.5 1,1", "no area"),
    ],
)
def test_a_mask_that_would_not_hide_what_was_meant_is_refused(text, cause):
    with pytest.raises(UserError, match=cause):
        check_settings({"name": "a", "plant": "b", "url": "c", "masks": [parse_polygon(text)]}, Camera, "site.yaml")
