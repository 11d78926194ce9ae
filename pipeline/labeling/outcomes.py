"""What a task's annotations mean for its frame."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from pipeline.core.detections import UNSURE, Detections, box_area
from pipeline.labeling.agreement import agree, with_disputes
from pipeline.labeling.client import Json
from pipeline.labeling.project import PRE_DRAWN
from pipeline.labeling.regions import from_regions
from pipeline.store.tables.frames import Frame
from pipeline.store.tables.labeling import Cause, Opinion, TaskState

GLANCE_SECONDS = 1.0
"""What it takes to look over a frame for heads that have no box."""


@dataclass(frozen=True)
class Outcome:
    """Only a `labelled` task has boxes and opinions, the latest last."""

    state: TaskState
    boxes: Detections | None = None
    opinions: list[Opinion] = field(default_factory=list)
    problem: str | None = None
    doubt: tuple[Cause, Detections] | None = None
    """Why the label needs a review, and the boxes that the reviewer starts from."""


def read_outcome(
    task: Json, frame: Frame, classes: Collection[str], login_of: Callable[[Json], str], seconds_per_box: float
) -> Outcome:
    """Each person's latest annotation counts, and where people differ the label says `unsure`.

    A skip holds the model's boxes, so it never counts.
    """
    submitted = sorted(
        (annotation for annotation in task["annotations"] if not annotation["was_cancelled"]),
        key=lambda annotation: (datetime.fromisoformat(annotation["updated_at"]), annotation["id"]),
    )
    if not submitted:
        return Outcome("skipped" if task["annotations"] else "waiting")
    shown: Json = next((found for found in task["predictions"] if found["model_version"] == PRE_DRAWN), {"result": []})
    pre_drawn, _ = _read_boxes(shown, frame, classes)
    opinions = []
    for annotation in submitted:
        boxes, problem = _read_boxes(annotation, frame, classes)
        if not problem:
            opinion = Opinion(frame_id=frame.id, annotation=annotation["id"], annotator=login_of(annotation))
            opinion.submitted_at, opinion.boxes = datetime.fromisoformat(annotation["updated_at"]), boxes.to_rows()
            opinion.rushed = _is_rushed(boxes, pre_drawn, annotation["lead_time"], seconds_per_box)
            opinions.append(opinion)
    return Outcome("invalid", problem=problem) if problem else _combine(opinions)


def latest_of_each(opinions: Iterable[Opinion]) -> dict[str, Detections]:
    """Each person's latest boxes on one frame, by their login."""
    in_order = sorted(opinions, key=lambda opinion: (opinion.submitted_at, opinion.annotation))
    return {opinion.annotator: Detections.from_rows(opinion.boxes) for opinion in in_order}


def _combine(opinions: list[Opinion]) -> Outcome:
    *earlier, latest = (Detections.from_rows(opinion.boxes) for opinion in opinions)
    if all(agree(latest, other) for other in earlier):
        rushed = all(opinion.rushed for opinion in opinions)
        return Outcome("labelled", latest, opinions, doubt=("rushed", latest) if rushed else None)
    label = with_disputes(latest, latest_of_each(opinions).values())
    problem = f"its {len(opinions)} annotations disagree; settle it in the review project"
    return Outcome("labelled", label, opinions, problem, ("disagreement", with_disputes(latest, earlier)))


def _is_rushed(boxes: Detections, pre_drawn: Detections, seconds: float | None, seconds_per_box: float) -> bool:
    # Only the page measures time, so what a script submits has none.
    if not seconds or not len(pre_drawn) or seconds >= GLANCE_SECONDS + seconds_per_box * len(pre_drawn):
        return False
    return boxes.labels.tolist() == pre_drawn.labels.tolist() and np.allclose(boxes.boxes, pre_drawn.boxes, atol=0.1)


def _read_boxes(annotation: Json, frame: Frame, classes: Collection[str]) -> tuple[Detections, str | None]:
    # Leaving out just the bad box would teach the model that a head is background, so the whole label waits.
    results = annotation["result"] or []
    try:
        found = from_regions(results, frame.width, frame.height)
        if len(found) < sum(result.get("type") != "relation" for result in results):
            return found, "a region is not a labelled rectangle; label or delete it"
    except (AttributeError, KeyError, TypeError, ValueError):
        return Detections.of(), "a box has no usable coordinates; draw it again"
    if unknown := sorted(set(found.labels.tolist()) - {*classes, UNSURE}):
        if unknown[0] == "":
            return found, "a box has no label; label or delete it"
        return found, f"unknown label {unknown[0]!r}; relabel the box, or add that to `classes` in params.yaml"
    return inside(found, frame), None


def inside(found: Detections, frame: Frame) -> Detections:
    """The boxes cut to the frame, without those that then have no area."""
    cut = Detections(found.boxes.clip(0, [frame.width, frame.height] * 2), found.labels, found.scores)
    return cut[box_area(cut.boxes) > 0]
