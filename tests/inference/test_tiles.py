import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from pipeline.core.detections import box_iou
from pipeline.core.settings.training import Preprocessing
from pipeline.inference.frames import find_candidates
from pipeline.inference.nms import suppress
from pipeline.inference.tiles import OVERLAP, plan_tiles

sides = st.integers(1, 4096)


@given(sides, sides, st.integers(8, 40))
def test_tiles_are_equal_stay_inside_and_overlap_enough(width, height, largest):
    tiles = np.array(plan_tiles(width, height, 32 * largest, 32))
    (size,) = np.unique(tiles[:, 2:] - tiles[:, :2], axis=0)
    assert size.max() <= 32 * largest
    assert [*tiles[:, :2].min(0), *tiles[:, 2:].max(0)] == [0, 0, width, height]
    for axis in (0, 1):
        assert (np.diff(np.unique(tiles[:, axis])) <= size[axis] - OVERLAP).all()


def white_squares(image):
    found = ndimage.find_objects(ndimage.label(image[..., 0] > 200)[0])
    boxes = np.array([[x.start, y.start, x.stop, y.stop] for y, x in found], dtype=np.float32).reshape(-1, 4)
    return boxes, np.ones((len(boxes), 1), dtype=np.float32)


@given(st.integers(12, 300), st.floats(0, 1), st.floats(0, 1))
def test_a_head_of_any_size_is_found_once_wherever_the_seams_fall(side, across, down):
    frame = np.zeros((540, 960, 3), dtype=np.uint8)
    left, top = int(across * (960 - side)), int(down * (540 - side))
    frame[top : top + side, left : left + side] = 255
    found = suppress(find_candidates(white_squares, frame, ["head"], Preprocessing(size=960, tile=352)), 0.5)
    assert len(found) == 1
    assert box_iou(found.boxes, np.array([[left, top, left + side, top + side]])).item() > 0.8
