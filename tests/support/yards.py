"""Drawn views of a fixed camera, with sensor noise and a printed clock."""

from functools import cache

import cv2
import numpy as np


@cache
def yard(seed=0):
    """Walls, crates and pipes at 480x270."""
    random = np.random.default_rng(seed)
    pixels = np.full((270, 480, 3), 120, np.uint8)
    for left, top, width, height in random.integers([-40, -40, 4, 4], [480, 270, 110, 80], (70, 4)).tolist():
        cv2.rectangle(pixels, (left, top), (left + width, top + height), random.integers(40, 230, 3).tolist(), -1)
    return pixels


def filmed(pixels, second):
    """No two seconds give the same picture."""
    noise = np.random.default_rng(second).integers(-3, 4, (*pixels.shape[:2], 1), dtype=np.int16)
    picture = (pixels + noise).clip(0, 255).astype(np.uint8)
    return cv2.putText(picture, f"2025-03-01 {second:06}", (8, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3, 1)
