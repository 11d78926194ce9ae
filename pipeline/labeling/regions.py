"""Label Studio's regions, which are percentages of the image, to and from pixel boxes."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from pipeline.core.detections import Detections

CONTROL = "label"
IMAGE = "image"
"""With `CONTROL`, the names of the two tags in the project's labelling interface."""


def to_regions(detections: Detections, width: int, height: int) -> list[dict[str, Any]]:
    """The `result` of a prediction or an annotation on an image of this size."""
    percentages = (detections.boxes * 100 / [width, height, width, height]).tolist()
    return [
        {
            "id": f"box{number}",
            "type": "rectanglelabels",
            "from_name": CONTROL,
            "to_name": IMAGE,
            "original_width": width,
            "original_height": height,
            "value": {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0, "rectanglelabels": [label]},
        }
        for number, (label, (x1, y1, x2, y2)) in enumerate(zip(detections.labels.tolist(), percentages, strict=True))
    ]


def from_regions(results: Iterable[Mapping[str, Any]], width: int, height: int) -> Detections:
    """The rectangles of a `result`, unclipped, with their labels as written ("" for none).

    A rotated rectangle gives the upright box around it. Other kinds of result are passed over. A malformed
    rectangle raises `KeyError`, `TypeError` or `ValueError`.
    """
    boxes, labels = [], []
    for result in results:
        kind, value = result.get("type"), result.get("value") or {}
        # An interface with separate Rectangle and Labels tags repeats the rectangle in its `labels` result.
        if kind == "rectanglelabels" or (kind == "labels" and "height" in value):
            boxes.append(_enclosing_box(value, width, height))
            labels.append(next(iter(value.get(kind) or ()), ""))
    return Detections.of(boxes, labels)


def _enclosing_box(value: Mapping[str, Any], width: int, height: int) -> list[float]:
    left, across = (float(value[key]) * width / 100 for key in ("x", "width"))
    top, down = (float(value[key]) * height / 100 for key in ("y", "height"))
    angle = math.radians(float(value.get("rotation") or 0))  # clockwise, about the top-left corner
    if not math.isfinite(left + across + top + down + angle):
        raise ValueError("a rectangle's coordinates must be finite")
    cos, sin = math.cos(angle), math.sin(angle)
    xs = [left + x * cos - y * sin for x in (0, across) for y in (0, down)]
    ys = [top + x * sin + y * cos for x in (0, across) for y in (0, down)]
    return [round(edge, 6) for edge in (min(xs), min(ys), max(xs), max(ys))]
