"""The one box type: pixel xyxy in the upright frame, with classes by name."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.core.labels import HEAD as HEAD
from pipeline.core.labels import HELMET as HELMET
from pipeline.core.labels import UNSURE as UNSURE

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Detections:
    """Boxes on one frame, from a model or a person. A person's boxes score 1."""

    boxes: Floats
    """(N, 4): x1, y1, x2, y2."""
    labels: NDArray[np.str_]
    scores: Floats

    @classmethod
    def of(cls, boxes: ArrayLike = (), labels: ArrayLike = (), scores: ArrayLike | None = None) -> Self:
        """Build from plain lists or arrays; with no arguments, an empty scene."""
        corners = np.asarray(boxes, dtype=np.float64).reshape(-1, 4)
        confidence = np.ones(len(corners)) if scores is None else np.asarray(scores, dtype=np.float64)
        return cls(corners, np.asarray(labels, dtype=np.str_), confidence)

    @classmethod
    def from_rows(cls, rows: Iterable[Mapping[str, Any]]) -> Self:
        """The inverse of `to_rows`. A row may leave out `score`."""
        listed = list(rows)
        return cls.of([r["box"] for r in listed], [r["label"] for r in listed], [r.get("score", 1.0) for r in listed])

    def to_rows(self) -> list[dict[str, Any]]:
        """JSON-ready `label`, `score` and `box`, rounded to a hundredth of a pixel."""
        columns = self.labels.tolist(), self.scores.round(4).tolist(), self.boxes.round(2).tolist()
        return [{"label": label, "score": score, "box": box} for label, score, box in zip(*columns, strict=True)]

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: NDArray[Any] | slice) -> Self:
        return replace(self, boxes=self.boxes[index], labels=self.labels[index], scores=self.scores[index])

    def named(self, label: str) -> Self:
        """The boxes of one class."""
        return self[self.labels == label]


def box_area(boxes: Floats) -> Floats:
    """(..., 4) to (...)."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def box_intersection(first: Floats, second: Floats) -> Floats:
    """The area that each of N boxes shares with each of M: (N, M)."""
    width = np.minimum(first[:, None, 2], second[:, 2]) - np.maximum(first[:, None, 0], second[:, 0])
    height = np.minimum(first[:, None, 3], second[:, 3]) - np.maximum(first[:, None, 1], second[:, 1])
    shared: Floats = np.maximum(width, 0) * np.maximum(height, 0)
    return shared


def box_iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union, (N, M). Two boxes without area give 0."""
    shared = box_intersection(first, second)
    return shared / np.maximum(box_area(first)[:, None] + box_area(second) - shared, 1e-12)
