"""A camera's zone of interest and its privacy masks."""

import re
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.core.detections import Floats
from pipeline.core.errors import UserError
from pipeline.core.images import Pixels
from pipeline.core.settings.cameras import Polygon

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(%?)")


def apply_masks(pixels: Pixels, masks: Sequence[Polygon]) -> Pixels:
    """The picture with each mask in black. The original is left as it is."""
    if not masks:
        return pixels
    masked = pixels.copy()
    _fill(masked, masks, 0)
    return masked


def covered(polygons: Sequence[Polygon], width: int, height: int) -> NDArray[np.uint8]:
    """(height, width): 1 for each pixel that a polygon touches, else 0."""
    cover = np.zeros((height, width), np.uint8)
    _fill(cover, polygons, 1)
    return cover


def in_zone(boxes: Floats, zone: Polygon | None, width: int, height: int) -> NDArray[np.bool_]:
    """Whether the centre of each xyxy box lies in the zone or on its edge. With no zone, all do."""
    if zone is None:
        return np.ones(len(boxes), bool)
    outline = (np.array(zone) * (width, height)).astype(np.float32)
    centres = ((boxes[:, :2] + boxes[:, 2:]) / 2).tolist()
    return np.array([cv2.pointPolygonTest(outline, centre, False) >= 0 for centre in centres], bool)


def corners_in_pixels(polygon: Polygon, width: int, height: int) -> NDArray[np.int32]:
    """(N, 2), for OpenCV to draw."""
    return np.asarray(np.floor(np.array(polygon) * (width, height)), np.int32)


def parse_polygon(text: str) -> Polygon:
    """Read corners such as `0,0 0.5,0 50%,100%`. Two corners are the opposite ones of a rectangle."""
    numbers = [_NUMBER.fullmatch(word) for word in re.findall(r"[^\s,;()\[\]]+", text)]
    shares = [round(float(number[1]) / (100 if number[2] else 1), 6) for number in numbers if number]
    if len(shares) != len(numbers) or len(shares) % 2 or len(shares) < 4:
        raise UserError(f"{text!r} is not a list of corners. Write x,y pairs from 0 to 1, such as '0,0 0.5,0 0.5,1'.")
    if len(shares) == 4:
        left, top, right, bottom = shares
        return [(left, top), (right, top), (right, bottom), (left, bottom)]
    return list(zip(shares[::2], shares[1::2], strict=True))


def _fill(canvas: NDArray[np.uint8], polygons: Sequence[Polygon], value: int) -> None:
    for polygon in polygons:  # one by one: filled together, two that overlap would leave their overlap open
        corners = corners_in_pixels(polygon, canvas.shape[1], canvas.shape[0])
        cv2.fillPoly(canvas, [corners], (value,) * 3)
        cv2.polylines(canvas, [corners], True, (value,) * 3, 2)  # rounding must never uncover a pixel
