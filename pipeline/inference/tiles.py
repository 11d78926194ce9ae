"""Cutting a large frame into overlapping tiles of one size, so that small heads need not be shrunk."""

import math
from itertools import product

import numpy as np
from numpy.typing import NDArray

from pipeline.core.detections import Floats

OVERLAP = 64
"""A head of up to this many pixels is whole in some tile. Larger ones are found in a view of the whole frame."""
CLEARANCE = 2

Tile = tuple[int, int, int, int]
"""Left, top, right, bottom."""


def plan_tiles(width: int, height: int, largest: int, multiple: int) -> list[Tile]:
    """The fewest tiles with sides of at most `largest`, itself a `multiple`, that cover the frame."""
    spans = product(_spans(height, largest, multiple), _spans(width, largest, multiple))
    return [(left, top, right, bottom) for (top, bottom), (left, right) in spans]


def uncut(boxes: Floats, tile: Tile, width: int, height: int) -> NDArray[np.bool_]:
    """Which boxes, in the frame's pixels, stay clear of the tile's sides. The frame's own border cuts nothing."""
    clear = np.hstack([boxes[:, :2] - tile[:2], tile[2:] - boxes[:, 2:]]) > CLEARANCE
    return np.asarray((clear | np.equal(tile, (0, 0, width, height))).all(axis=1))


def _spans(length: int, largest: int, multiple: int) -> list[tuple[int, int]]:
    if length <= largest:
        return [(0, length)]
    count = math.ceil((length - OVERLAP) / (largest - OVERLAP))
    side = multiple * math.ceil((length + (count - 1) * OVERLAP) / count / multiple)
    starts = (index * (length - side) // (count - 1) for index in range(count))
    return [(start, start + side) for start in starts]
