"""Whether two pictures show one view, whatever the light and whoever stands in it."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.cameras.zones import covered
from pipeline.core.settings.cameras import Polygon

WIDTH, HEIGHT = 160, 96
CAPTION_SHARE = 0.1
"""Of the height, at the top and the bottom: cameras print a clock and a name there, which stay whatever they see."""
SWAY = 3
"""Pixels of an outline by which a pole may sway: 2% of the width."""
SAME, SHIFTED = 0.3, 0.4
"""The least correlation of two outlines in place, and slid over each other."""

Outline = NDArray[np.float32]
"""Where a picture has edges: (HEIGHT, WIDTH), with a mean of 0 and a length of 1."""


def scene_area(masks: Sequence[Polygon], width: int, height: int) -> NDArray[np.bool_]:
    """The pixels that show the scene: clear of the captions, and of the masks and their sharp edges."""
    area = cv2.dilate(covered(masks, width, height), np.ones((7, 7), np.uint8)) == 0
    caption = round(CAPTION_SHARE * height)
    area[:caption] = area[height - caption :] = False
    return cast(NDArray[np.bool_], area)


def outline_of(grey: NDArray[np.uint8], area: NDArray[np.bool_]) -> Outline:
    """Edges count by their strength among their neighbours, so dusk, fog and infrared change little."""
    small = cv2.resize(grey, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
    edges = cv2.magnitude(cv2.Sobel(small, cv2.CV_32F, 1, 0), cv2.Sobel(small, cv2.CV_32F, 0, 1)) * area
    around = cv2.blur(edges, (13, 13)) / np.maximum(cv2.blur(area.astype(np.float32), (13, 13)), 1e-3)
    return normalised((edges - around) / (around + 8) * area)


def normalised(outline: NDArray[np.floating]) -> Outline:
    """At a length of 1, so that the product of two is their correlation."""
    return (outline / max(float(np.linalg.norm(outline)), 1e-6)).astype(np.float32)


def compare(known: Outline, seen: Outline) -> tuple[bool, float | None]:
    """Whether they show the same view; and if it has slid instead, by what share of the width or the height."""
    if np.vdot(known, seen) >= 2 * SAME:
        return True, None
    padded = (HEIGHT * 3 // 2, WIDTH * 3 // 2)
    correlation = np.fft.irfft2(np.fft.rfft2(known, padded) * np.fft.rfft2(seen, padded).conj(), padded)
    in_place = np.roll(correlation, (SWAY, SWAY), (0, 1))[: 2 * SWAY + 1, : 2 * SWAY + 1].max()
    # A fence or a row of pipes also matches itself one step along, but never much better than in place.
    if correlation.max() < max(SHIFTED, 1.5 * in_place):
        return bool(in_place >= SAME), None
    down, across = np.unravel_index(correlation.argmax(), padded)
    return False, float(max(min(down, padded[0] - down) / HEIGHT, min(across, padded[1] - across) / WIDTH))
