"""Where two thumbnails of one view differ, cheaply enough for every frame, and the windows that hold those places."""

import cv2
import numpy as np

from pipeline.cameras.scenes import MIN_CONTRAST, MIN_REGION_PIXELS
from pipeline.core.detections import Floats, box_area
from pipeline.core.images import Pixels
from pipeline.inference.frames import STRIDE

FAINTEST_CONTRAST = 3
SWAY = np.ones((5, 5), np.uint8)
MARGIN, MIN_WINDOW = 32, 128
"""In the network's pixels."""


def changed_boxes(before: Pixels, after: Pixels) -> Floats:
    """Where something came or went. An edge that sways by two pixels, as when a mast shakes, is no change."""
    contrast = _contrast(before, after)
    left, top, width, height = cv2.boundingRect(_above(cv2.absdiff(before, after), contrast))
    if width * height < MIN_REGION_PIXELS:
        return np.empty((0, 4))
    reach = len(SWAY) // 2
    left, top = max(0, left - reach), max(0, top - reach)
    part = np.s_[top : top + height + 2 * reach, left : left + width + 2 * reach]
    novelty = cv2.max(_beyond_neighbours(before[part], after[part]), _beyond_neighbours(after[part], before[part]))
    outlines, _ = cv2.findContours(_above(novelty, contrast), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    boxes = np.array([cv2.boundingRect(outline) for outline in outlines], dtype=np.float64).reshape(-1, 4)
    boxes[:, :2] += left, top
    boxes[:, 2:] += boxes[:, :2]
    grown = boxes[box_area(boxes) >= MIN_REGION_PIXELS] + (-reach, -reach, reach, reach)
    clipped: Floats = grown.clip(0, after.shape[1::-1] * 2)
    return clipped


def stirred(before: Pixels, after: Pixels, boxes: Floats) -> bool:
    """Whether anything in these boxes changed at all, sway included."""
    changed = _above(cv2.absdiff(before, after), _contrast(before, after))
    return any(changed[top : bottom + 1, left : right + 1].any() for left, top, right, bottom in boxes.astype(int))


def windows_around(boxes: Floats, width: int, height: int) -> Floats:
    """Separate boxes that hold these with a margin. Their corners keep to the network's grid, as in a whole frame."""
    cells = np.zeros((-(-height // STRIDE), -(-width // STRIDE)), np.uint8)
    margins = np.maximum(MARGIN, (MIN_WINDOW - (boxes[:, 2:] - boxes[:, :2])) / 2)
    windows = (np.hstack([boxes[:, :2] - margins, boxes[:, 2:] + margins]) / STRIDE).round().clip(0).astype(int)
    while True:  # the box around two that overlap may overlap a third
        for left, top, right, bottom in windows:
            cells[top:bottom, left:right] = 1
        stats = cv2.connectedComponentsWithStats(cells, connectivity=4)[2][1:]
        windows = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        if (stats[:, 2] * stats[:, 3] == stats[:, 4]).all():
            return np.asarray(np.minimum(windows * STRIDE, [width, height] * 2), np.float64)


def _contrast(before: Pixels, after: Pixels) -> float:
    """A dim picture's changes are as faint as the rest of it. Noise raises the bar, but never past the usual one."""
    sample = after[::8, ::8]
    spread, noise = cv2.meanStdDev(sample)[1].max(), cv2.absdiff(before[::8, ::8], sample).mean()
    return float(min(max(spread / 4, 4 * noise, FAINTEST_CONTRAST), MIN_CONTRAST))


def _beyond_neighbours(picture: Pixels, other: Pixels) -> cv2.typing.MatLike:
    """How far each pixel lies outside the range of the other picture's pixels around it."""
    return cv2.max(cv2.subtract(picture, cv2.dilate(other, SWAY)), cv2.subtract(cv2.erode(other, SWAY), picture))


def _above(difference: cv2.typing.MatLike, contrast: float) -> cv2.typing.MatLike:
    return cv2.bitwise_not(cv2.inRange(difference, np.zeros(3), np.full(3, contrast)))
