"""Whether two frames of one camera would teach the same."""

from dataclasses import dataclass
from typing import Self, cast

import cv2
import numpy as np

from pipeline.core.detections import Floats
from pipeline.core.images import Pixels

SIDE = 128
"""A cell of a 1080p frame is then 15 px wide, so a person 30 px tall fills much of one."""
MIN_CELL = 8
"""Pixels. Smaller cells would not average the noise of a small picture away."""
MIN_CONTRAST, MAX_CONTRAST = 8, 16
"""Levels by which a cell must differ to count. Noise that calls for more than the second is another picture."""
NOISE_FACTOR = 7
MAX_EXPOSURE_SHIFT = 24
MARGIN = 0.12
"""Cameras print a clock in this share of the height, at the top or the bottom. No two frames agree there."""


@dataclass(frozen=True, eq=False)
class Sketch:
    """A frame, averaged down to cells."""

    cells: Pixels
    """(H, W, 3)."""
    counted: Pixels
    """(H, W): 1 where a difference matters."""

    @classmethod
    def of(cls, pixels: Pixels, subjects: Floats) -> Self:
        """`subjects` are the boxes of whatever may be a person. They count even where a clock may be."""
        shrink = min(1 / MIN_CELL, SIDE / max(pixels.shape))
        rows, columns = (max(1, round(side * shrink)) for side in pixels.shape[:2])
        counted = np.zeros((rows, columns), np.uint8)
        counted[round(rows * MARGIN) : rows - round(rows * MARGIN)] = 1
        for left, top, right, bottom in (subjects * shrink).clip(0, SIDE).astype(int):
            counted[top : bottom + 1, left : right + 1] = 1
        return cls(cast(Pixels, cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA)), counted)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """The inverse of `to_bytes`."""
        rows, columns = content[:2]
        cells, counted = np.split(np.frombuffer(content, np.uint8, offset=2), [rows * columns * 3])
        return cls(cells.reshape(rows, columns, 3), counted.reshape(rows, columns))

    def to_bytes(self) -> bytes:
        """For the catalog."""
        return bytes(self.counted.shape) + self.cells.tobytes() + self.counted.tobytes()

    def repeats(self, other: Self) -> bool:
        """Whether no single cell differs by more than noise and exposure. An average would overlook a small person."""
        if self.cells.shape != other.cells.shape:
            return False
        difference = cv2.subtract(self.cells, other.cells, dtype=cv2.CV_32F)
        # Row by row, since lamps flicker and cheap sensors streak.
        exposure = cv2.reduce(difference, 1, cv2.REDUCE_AVG)
        residue = np.abs(difference - exposure)
        contrast = max(MIN_CONTRAST, NOISE_FACTOR * float(residue.mean()))
        if contrast > MAX_CONTRAST or np.abs(exposure).mean() > MAX_EXPOSURE_SHIFT:
            return False
        return cv2.norm(residue, cv2.NORM_INF, self.counted | other.counted) <= contrast
