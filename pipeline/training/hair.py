"""Turning people away from the camera.

Photographers face their subjects and cameras on poles do not, so photo sets hold few backs of heads.
"""

import cv2
import numpy as np

from pipeline.core.detections import Floats
from pipeline.core.images import Pixels

SHADES = np.array([[16, 15, 17], [34, 28, 26], [84, 58, 42], [186, 156, 112]])
"""Black to blond."""
MIN_WIDTH = 16


def paint_hair(pixels: Pixels, box: Floats, random: np.random.Generator, *, bare: bool) -> None:
    """Cover the face in `box` with short or long hair, in place. Under a helmet it starts halfway down.

    Helmets get hair too, or the network would learn that long hair means a bare head.
    """
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    if width < MIN_WIDTH:
        return
    length = random.choice([random.uniform(0.75, 0.95), random.uniform(1.0, 1.5)])
    rows, columns = np.ogrid[: pixels.shape[0], : pixels.shape[1]]
    down = (rows - top) / (height * length)
    half_width = width * random.uniform(0.36, 0.46) * (1 + max(0, length - 1) * down.clip(0, 1))
    across = (columns - (left + right) / 2) / half_width
    # Rounder at the crown than at the tips.
    distance = np.where(down < 0.5, (2 * down - 1.06) ** 2, (2 * down - 1) ** 4) + across**2
    cover = ((1.1 - distance) * 5).clip(0, 1)
    if not bare:
        cover = cover * ((rows - top) / height * 10 - 5).clip(0, 1)

    coarse = random.standard_normal((max(2, int(4 * len(pixels) / height)), max(2, int(20 * pixels.shape[1] / width))))
    strands = cv2.resize(coarse, pixels.shape[1::-1])
    light = (1.2 - 0.45 * distance.clip(0, 1)) * (1 + random.uniform(0.08, 0.25) * strands)
    shade = random.random() ** 2 * (len(SHADES) - 1)
    colour = [np.interp(shade, range(len(SHADES)), channel) for channel in SHADES.T]
    pixels[:] = (pixels + cover[..., None] * (light[..., None] * colour - pixels)).clip(0, 255)
