"""One picture of many cameras."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from pipeline.cameras.zones import corners_in_pixels
from pipeline.core.images import Pixels, resize
from pipeline.core.settings.cameras import Polygon

WIDTH, HEIGHT, CAPTION, GAP = 384, 216, 44, 4
ZONE, SOUND, FAULTY, BACKGROUND = (255, 200, 0), (0, 110, 70), (180, 40, 40), (40, 40, 40)


def draw_tile(pixels: Pixels | None, zone: Polygon | None, name: str, findings: Sequence[str]) -> Pixels:
    """A camera's picture with its zone, above its name and what is wrong with it."""
    tile = np.full((HEIGHT + CAPTION, WIDTH, 3), BACKGROUND, np.uint8)
    if pixels is not None:
        scale = min(WIDTH / pixels.shape[1], HEIGHT / len(pixels))
        width, height = max(1, round(pixels.shape[1] * scale)), max(1, round(len(pixels) * scale))
        picture = resize(pixels, width, height).copy()
        if zone:
            cv2.polylines(picture, [corners_in_pixels(zone, width, height)], True, ZONE, 2, cv2.LINE_AA)
        left, top = (WIDTH - width) // 2, (HEIGHT - height) // 2
        tile[top : top + height, left : left + width] = picture
    tile[HEIGHT:] = FAULTY if findings else SOUND
    for text, baseline in ((name, HEIGHT + 18), (", ".join(findings) or "ok", HEIGHT + 37)):
        cv2.putText(tile, text, (6, baseline), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
    return tile


def arrange(tiles: Sequence[Pixels]) -> Pixels:
    """The tiles in reading order, in a grid that is about square."""
    columns = math.ceil(math.sqrt(len(tiles)))
    across, down = WIDTH + GAP, HEIGHT + CAPTION + GAP
    sheet = np.zeros((math.ceil(len(tiles) / columns) * down - GAP, columns * across - GAP, 3), np.uint8)
    for place, tile in enumerate(tiles):
        top, left = place // columns * down, place % columns * across
        sheet[top : top + len(tile), left : left + WIDTH] = tile
    return sheet
