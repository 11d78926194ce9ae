"""Making the catalog's labels follow a batch of tasks."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from pipeline.core.detections import UNSURE, Detections
from pipeline.labeling.agreement import agree, with_disputes
from pipeline.labeling.client import Json
from pipeline.labeling.outcomes import Outcome, read_outcome
from pipeline.labeling.tasks import live
from pipeline.store.tables.base import now
from pipeline.store.tables.frames import Annotation, Frame
from pipeline.store.tables.labeling import PROJECT, REVIEW, Cause, LabelProject, LabelTask, Opinion, Review

REMOVED_LOGIN = "a removed login"


@dataclass
class _Known:
    """What the catalog holds on one frame."""

    label: Annotation | None = None
    review: Review | None = None
    opinions: list[Opinion] = field(default_factory=list)


def apply_tasks(
    session: Session, name: str, tasks: list[Json], logins: Mapping[int, str], seconds_per_box: float
) -> list[str]:
    """Apply tasks of the named project, and return what happened to each frame. `logins` are by user id."""
    classes = session.get_one(LabelProject, name).classes
    by_id = {task["id"]: task for task in tasks}
    rows = session.execute(select(LabelTask, Frame).join(Frame).where(live(name), LabelTask.id.in_(by_id))).all()
    known = _load(session, [frame.id for _, frame in rows])
    # Label Studio forgets whose an annotation was when the login is removed.
    earlier = {opinion.annotation: opinion.annotator for entry in known.values() for opinion in entry.opinions}

    def login_of(annotation: Json) -> str:
        return logins.get(annotation["completed_by"]) or earlier.get(annotation["id"], REMOVED_LOGIN)

    changes = []
    for row, frame in rows:
        task = by_id[row.id]
        outcome = read_outcome(task, frame, classes, login_of, seconds_per_box)
        follow = _follow_review if name == REVIEW else _follow_labelling
        changes.append(follow(session, row, task, outcome, known[frame.id]))
        row.state, row.seen_at = outcome.state, datetime.fromisoformat(task["updated_at"])
    return changes


def ask_for_review(session: Session, frame: str, cause: Cause, boxes: Detections) -> Review:
    """Put a frame in the review queue, in place of any earlier doubt about it."""
    return session.merge(Review(frame_id=frame, cause=cause, boxes=boxes.to_rows(), state="due"))


def _load(session: Session, frames: list[str]) -> dict[str, _Known]:
    known: dict[str, _Known] = defaultdict(_Known)
    for label in session.scalars(select(Annotation).where(Annotation.frame_id.in_(frames))):
        known[label.frame_id].label = label
    for review in session.scalars(select(Review).where(Review.frame_id.in_(frames))):
        known[review.frame_id].review = review
    for opinion in session.scalars(select(Opinion).where(Opinion.frame_id.in_(frames))):
        known[opinion.frame_id].opinions.append(opinion)
    return known


def _follow_labelling(session: Session, row: LabelTask, task: Json, outcome: Outcome, known: _Known) -> str:
    frame = str(row.frame_id)
    before = {(opinion.annotation, opinion.submitted_at) for opinion in known.opinions}
    fresh = [opinion for opinion in outcome.opinions if (opinion.annotation, opinion.submitted_at) not in before]
    if row.state == outcome.state == "labelled" and not fresh and len(before) == len(outcome.opinions):
        return "unchanged"  # only the task was touched, not its annotations
    if known.opinions:
        session.execute(delete(Opinion).where(Opinion.frame_id == frame))
    session.add_all(outcome.opinions)
    known.opinions = outcome.opinions

    if known.label and known.review and known.review.reviewer:
        row.problem = None
        reviewed = Detections.from_rows(known.label.boxes)
        later = [Detections.from_rows(opinion.boxes) for opinion in fresh]
        if not all(agree(reviewed, boxes) for boxes in later):
            ask_for_review(session, frame, "disagreement", with_disputes(reviewed, later))
        return "unchanged"

    row.problem = outcome.problem
    if outcome.doubt:
        known.review = ask_for_review(session, frame, *outcome.doubt)
    elif known.review:
        known.review.state = "dropped"
    if outcome.boxes is not None:
        return _write_label(session, row, task, outcome.boxes, outcome.opinions[-1].annotator, known)
    if known.label and known.label.updated_at == row.written_at:
        session.delete(known.label)
        known.label = None
        return "withdrawn"
    return "skipped" if outcome.state == "skipped" != row.state else "unchanged"


def _follow_review(session: Session, row: LabelTask, task: Json, outcome: Outcome, known: _Known) -> str:
    row.problem = outcome.problem
    if outcome.boxes is None or known.review is None:
        return "unchanged"
    known.review.state, known.review.reviewer = "sent", outcome.opinions[-1].annotator
    disputed = (LabelTask.project == PROJECT, LabelTask.frame_id == row.frame_id, LabelTask.state == "labelled")
    session.execute(update(LabelTask).where(*disputed).values(problem=None))
    _write_label(session, row, task, outcome.boxes, known.review.reviewer, known)
    return "reviewed"


def _write_label(session: Session, row: LabelTask, task: Json, boxes: Detections, author: str, known: _Known) -> str:
    # A class that was added after the task was queued may not have been looked for, unless it was drawn.
    named = dict.fromkeys([*str(task["data"].get("classes", "")).split(","), *boxes.labels.tolist()])
    values = boxes.to_rows(), [name for name in named if name not in ("", UNSURE)], author
    label = known.label
    if label and (label.boxes, label.covers, label.author) == values:
        row.written_at = label.updated_at
        return "unchanged"
    change = "edited" if label else "labelled"
    if label is None:
        label = known.label = Annotation(frame_id=row.frame_id)
        session.add(label)
    label.boxes, label.covers, label.author = values
    label.updated_at = row.written_at = now()
    return change
