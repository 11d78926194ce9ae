"""What changed between two frames of a fixed camera, judged on thumbnails."""

from dataclasses import dataclass, field
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.cameras.zones import covered
from pipeline.core.detections import Floats
from pipeline.core.images import Pixels
from pipeline.core.settings.cameras import Polygon

THUMBNAIL_SIDE = 480
"""A person 40 px tall in a 1080p frame still covers some 30 pixels of it."""
MIN_CONTRAST, MAX_CONTRAST = 10, 32
"""Levels by which a pixel must differ: five times the picture's noise, but no less than the first.

Noise that calls for more than the second is no noise, but another picture.
"""
MIN_REGION_PIXELS = 6
MAX_CHANGED_SHARE = 0.3
MIN_PERSON_HEIGHT = 0.06
"""As a share of the frame's height: more than the digits of a clock printed on the picture."""


@dataclass(frozen=True, eq=False)
class Change:
    """Boxes are xyxy in the frame's own pixels. With `everything`, there was nothing to compare with."""

    everything: bool = False
    regions: Floats = field(default_factory=lambda: np.empty((0, 4)))
    arrivals: Floats = field(default_factory=lambda: np.empty((0, 4)))
    """The regions where something shaped like a person appeared, not those that one left."""


def thumbnail_size(width: int, height: int) -> tuple[int, int]:
    """The width and height of a frame's thumbnail."""
    shrink = min(1.0, THUMBNAIL_SIDE / max(width, height))
    return max(1, round(width * shrink)), max(1, round(height * shrink))


def thumbnail(pixels: Pixels) -> Pixels:
    """A small, smoothed copy for `find_change`."""
    size = thumbnail_size(pixels.shape[1], pixels.shape[0])
    return cast(Pixels, cv2.blur(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), (3, 3)))


def find_change(before: Pixels | None, after: Pixels, frame_height: int, zone: Polygon | None = None) -> Change | None:
    """Compare two thumbnails. None means the same scene inside `zone`, up to noise and a shift in brightness."""
    if before is None or before.shape != after.shape:
        return Change(everything=True)
    changed, contrast = _changed_pixels(before, after)
    if zone:
        changed &= covered([zone], after.shape[1], len(after))
    if contrast > MAX_CONTRAST or changed.mean() > MAX_CHANGED_SHARE:
        return Change(everything=True)
    if not changed.any():
        return None

    joined = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    count, labels, stats, _ = cv2.connectedComponentsWithStats(joined)
    left, top, width, height, area = stats[1:].T
    large = area >= MIN_REGION_PIXELS
    if not large.any():
        return None
    # The outline of a region is an edge in the picture that holds the thing, and background in the other.
    outline = joined > cv2.erode(joined, np.ones((3, 3), np.uint8))
    sharpened = np.bincount(labels[outline], _edges(after, outline) - _edges(before, outline), count)[1:] > 0
    upright = (height >= MIN_PERSON_HEIGHT * len(after)) & (height >= 0.8 * width)
    boxes = np.stack([left, top, left + width, top + height], axis=1) * (frame_height / len(after))
    return Change(regions=boxes[large], arrivals=boxes[large & upright & sharpened])


def is_grey(pixels: Pixels) -> bool:
    """Whether the picture has no colour, as when a camera has switched to infrared."""
    return bool(np.percentile(np.ptp(pixels[::8, ::8], axis=2), 99.9) <= 6)


def _changed_pixels(before: Pixels, after: Pixels) -> tuple[NDArray[np.uint8], float]:
    """1 where a pixel differs by more than the picture as a whole did; and how many levels that takes."""
    # A privacy mask has no noise and never brightens, so it must have no say in the estimates of either.
    black = cv2.inRange(cv2.max(before, after), (0, 0, 0), (0, 0, 0))
    visible = black[::4, ::4] == 0
    difference = after.astype(np.int16) - before
    sample = difference[::4, ::4][visible] if visible.mean() > 0.1 else np.zeros((1, 3))
    shift = np.median(sample, axis=0).astype(np.int16)
    contrast = max(MIN_CONTRAST, 5 * 1.4826 * float(np.median(np.abs(sample - shift))))
    changed = np.logical_or.reduce([np.abs(difference[..., one] - shift[one]) > contrast for one in range(3)])
    # Its edge is smeared, and brightens by any part of the shift.
    smeared = np.nonzero(changed & (cv2.dilate(black, np.ones((7, 7), np.uint8)) > 0))
    changed[smeared] = (np.abs(difference[smeared] - shift / 2) > contrast + np.abs(shift) / 2).any(axis=1)
    return changed.astype(np.uint8), contrast


def _edges(picture: Pixels, where: NDArray[np.bool_]) -> Floats:
    gradient = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return cast(Floats, gradient.reshape(-1, 3)[where.ravel()].sum(axis=1, dtype=np.float64))
