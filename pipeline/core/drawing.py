"""Boxes drawn on a frame, for people to look at."""

from collections.abc import Sequence

import cv2
import numpy as np

from pipeline.core.detections import HEAD, HELMET, Detections
from pipeline.core.images import Pixels, resize

COLOURS = {HELMET: (0, 200, 120), HEAD: (255, 60, 60)}
OTHER_COLOUR = (255, 200, 0)


def draw_detections(pixels: Pixels, detections: Detections) -> Pixels:
    """A copy of the frame with each box, its class and, for a model's box, its score."""
    canvas = pixels.copy()
    weight = max(1, round(max(canvas.shape) / 640))
    font, size = cv2.FONT_HERSHEY_SIMPLEX, 0.38 * weight
    for row in reversed(detections.to_rows()):
        left, top, right, bottom = map(round, row["box"])
        colour = COLOURS.get(row["label"], OTHER_COLOUR)
        text = row["label"] if row["score"] == 1 else f"{row['label']} {row['score']:.2f}"
        (width, height), descent = cv2.getTextSize(text, font, size, weight)
        start, base = min(left, canvas.shape[1] - width), max(top, height + descent)
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, weight + 1)
        cv2.rectangle(canvas, (start - 1, base - height - descent), (start + width + 1, base), colour, cv2.FILLED)
        cv2.putText(canvas, text, (start, base - descent), font, size, (0, 0, 0), weight, cv2.LINE_AA)
    return canvas


def side_by_side(pictures: Sequence[Pixels], height: int = 320) -> Pixels:
    """One row of pictures, each scaled to `height`."""
    gap = np.full((height, 4, 3), 255, dtype=np.uint8)
    scaled = [resize(one, max(1, round(one.shape[1] * height / len(one))), height) for one in pictures]
    return np.hstack([part for one in scaled for part in (gap, one)][1:])
