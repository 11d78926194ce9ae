"""How the labelling stands, from the catalog alone."""

from typing import Any, get_args

from sqlalchemy import ColumnElement, exists, func, select

from pipeline.store.store import Store
from pipeline.store.tables.frames import Annotation
from pipeline.store.tables.labeling import PROJECT, REVIEW, LabelTask, Opinion, Review, TaskState, WithdrawnFrame


def queue_state(store: Store) -> dict[str, int]:
    """How many tasks were `waiting`, `labelled`, `skipped` and `invalid` at the last sync, and how many `to_review`."""
    ours, has_frame = LabelTask.project == PROJECT, LabelTask.frame_id.is_not(None)
    with store.read() as session:

        def count(*conditions: ColumnElement[bool]) -> int:
            return session.execute(select(func.count()).select_from(LabelTask).where(*conditions)).scalar_one()

        # Nearly all are labelled, and a whole table is far quicker to count than most of one.
        others = count(LabelTask.project == REVIEW) + count(ours, LabelTask.state == "labelled", ~has_frame)
        others += sum(count(ours, LabelTask.state == state) for state in get_args(TaskState) if state != "labelled")
        states = {
            state: count() - others if state == "labelled" else count(ours, has_frame, LabelTask.state == state)
            for state in ("waiting", "labelled", "skipped", "invalid")
        }
    return states | {"to_review": open_reviews(store)}


def open_reviews(store: Store) -> int:
    """How many frames await a reviewer."""
    unanswered = exists().where(
        LabelTask.project == REVIEW, LabelTask.frame_id == Review.frame_id, LabelTask.state.in_(("waiting", "invalid"))
    )
    awaiting = select(func.count()).where(
        (Review.state == "due") | ((Review.state == "sent") & unanswered),
        ~exists().where(WithdrawnFrame.frame_id == Review.frame_id),
    )
    with store.read() as session:
        return session.execute(awaiting).scalar_one()


def labellers(store: Store, frame: str) -> dict[str, Any]:
    """Who labelled a frame.

    Gives the `author` of its label and when that was `labelled_at`, the `annotators` who submitted one, its
    `reviewer`, and the `doubt` that sent it to review. What does not apply is None.
    """
    with store.read() as session:
        label, review = session.get(Annotation, frame), session.get(Review, frame)
        submitted = select(Opinion.annotator).where(Opinion.frame_id == frame).order_by(Opinion.submitted_at)
        return {
            "author": label and label.author,
            "labelled_at": label and label.updated_at.isoformat(),
            "annotators": list(dict.fromkeys(session.scalars(submitted))),
            "reviewer": review and review.reviewer,
            "doubt": review.cause if review and review.state != "dropped" else None,
        }
