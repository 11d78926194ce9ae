"""What a task's annotations mean for its frame."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from pipeline.core.detections import UNSURE, Detections, box_area, box_iou
from pipeline.labeling.client import Json
from pipeline.labeling.regions import from_regions
from pipeline.store.tables.labeling import TaskState

AGREEMENT_IOU = 0.5


@dataclass(frozen=True)
class Outcome:
    """Only a `labelled` task has boxes and an annotator."""

    state: TaskState
    boxes: Detections | None = None
    annotator: int | None = None
    problem: str | None = None


def read_outcome(annotations: Collection[Json], width: int, height: int, classes: Collection[str]) -> Outcome:
    """The annotation that was submitted or edited last decides. A skip holds the model's boxes, so it never counts."""
    submitted = sorted(
        (annotation for annotation in annotations if not annotation["was_cancelled"]),
        key=lambda annotation: (datetime.fromisoformat(annotation["updated_at"]), annotation["id"]),
    )
    if not submitted:
        return Outcome("skipped" if annotations else "waiting")
    *earlier, (boxes, problem) = (_read_boxes(annotation, width, height, classes) for annotation in submitted)
    if problem:
        return Outcome("invalid", problem=problem)
    if not all(fault or _agree(boxes, other) for other, fault in earlier):
        problem = f"its {len(submitted)} annotations disagree, and the latest is used; delete the wrong one"
    return Outcome("labelled", boxes, submitted[-1]["completed_by"], problem)


def _read_boxes(annotation: Json, width: int, height: int, classes: Collection[str]) -> tuple[Detections, str | None]:
    # Leaving out just the bad box would teach the model that a head is background, so the whole label waits.
    results = annotation["result"] or []
    try:
        found = from_regions(results, width, height)
        if len(found) < sum(result.get("type") != "relation" for result in results):
            return found, "a region is not a labelled rectangle; label or delete it"
    except (AttributeError, KeyError, TypeError, ValueError):
        return Detections.of(), "a box has no usable coordinates; draw it again"
    if unknown := sorted(set(found.labels.tolist()) - {*classes, UNSURE}):
        if unknown[0] == "":
            return found, "a box has no label; label or delete it"
        return found, f"unknown label {unknown[0]!r}; relabel the box, or add that to `classes` in params.yaml"
    found = Detections.of(found.boxes.clip(0, [width, height] * 2), found.labels)
    return found[box_area(found.boxes) > 0], None


def _agree(first: Detections, second: Detections) -> bool:
    matches = (box_iou(first.boxes, second.boxes) >= AGREEMENT_IOU) & (first.labels[:, None] == second.labels)
    return len(first) == len(second) and bool(matches.any(axis=0).all() and matches.any(axis=1).all())
