"""Whether a scheduled retrain is due."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import func, select, update

from pipeline.mining.status import drift_alerts
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.frames import Annotation
from pipeline.store.tables.upkeep import Retrain

HOURS_BEFORE_RETRY = (0, 1, 3, 7, 15, 24)
"""A killed run resumes at once. One that keeps failing must not hold the training machine all day."""


class Trigger(NamedTuple):
    """Whether to retrain now, and why or why not."""

    due: bool
    reason: str


def check_triggers(store: Store) -> Trigger:
    """From the catalog alone. The caller holds the retrain lease, so an unfinished attempt is not a running one."""
    settings = store.workspace.site.retrain
    with store.read() as session:
        last = session.scalar(select(func.max(Retrain.started_at)).where(Retrain.finished_at.is_not(None)))
        attempts, labels = select(Retrain.started_at).order_by(Retrain.started_at), select(func.count())
        unfinished = session.scalars(attempts.where(Retrain.started_at > last) if last else attempts).all()
        new = session.scalar(labels.where(Annotation.updated_at > last) if last else labels.select_from(Annotation))
        age = now() - (last or session.scalar(select(func.min(Annotation.updated_at))) or now())
    if unfinished:
        retry_at = unfinished[-1] + timedelta(hours=HOURS_BEFORE_RETRY[: len(unfinished)][-1])
        if now() < retry_at:
            return Trigger(False, f"{len(unfinished)} retrains failed. The next try is after {retry_at:%F %R} UTC.")
        return Trigger(True, "The last retrain did not finish.")
    if settings.new_labels and (new or 0) >= settings.new_labels:
        return Trigger(True, f"{new} labels are new.")
    if settings.drift and new and (cameras := [alert["camera"] for alert in drift_alerts(store) if alert["retrain"]]):
        return Trigger(True, f"Drifted, with new labels: {', '.join(cameras)}.")
    if settings.max_age_days is not None and age >= timedelta(days=settings.max_age_days):
        return Trigger(True, f"There was no retrain for {age.days} days.")
    return Trigger(False, f"None is due: {new} labels are new, after {age.days} days.")


@contextmanager
def recorded_attempt(store: Store, reason: str) -> Iterator[None]:
    """Labels that arrive during the block count towards the next retrain."""
    with store.write() as session:
        session.add(attempt := Retrain(reason=reason))
    yield
    with store.write() as session:
        session.execute(update(Retrain).where(Retrain.id == attempt.id).values(finished_at=now()))
