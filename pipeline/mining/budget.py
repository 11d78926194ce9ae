"""Spending each day's budget of hard cases, evenly over the hours of the day."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice
from typing import Any, Self

from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session

from pipeline.mining.notes import AFTERMATH
from pipeline.mining.selection import Offer, Spent, fair_order
from pipeline.store.catalog import insert
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.cameras import CameraState, Drift, HardCase, Likeness, Spending
from pipeline.store.tables.frames import Frame

HEAD_START = timedelta(hours=1)
"""A day's budget is released evenly, this far ahead of the clock, so a first harvest at midnight yields something."""
REMEMBERED = timedelta(days=14)
"""For this long, in footage, a kept frame turns its duplicates away."""
BATCH = 500


def allowance(budget: int, day: date, clock: datetime) -> int:
    """How much of a day's budget may be spent by `clock`."""
    elapsed = (clock + HEAD_START - _midnight(day)) / timedelta(days=1)
    return math.ceil(budget * min(1.0, max(0.0, elapsed)))


def spend_budget(store: Store) -> int:
    """Turn waiting cases into frames, as far as each day's allowance goes. Returns how many."""
    site, kept = store.workspace.site, 0
    enabled = [camera.name for camera in site.cameras if camera.enabled]
    with lease(store, "harvest-budget", wait=True):
        with store.read() as session:
            unread = session.scalar(select(func.min(CameraState.unread_from)).where(CameraState.name.in_(enabled)))
            days = session.scalars(select(HardCase.day).distinct().order_by(HardCase.day)).all()
        clock = min(now(), unread - HEAD_START) if unread else now()
        for day in days:
            with store.read() as session:
                choice = _Choice.on(session, day)
            left = allowance(site.harvest.hard_budget, day, clock) - sum(choice.spent.values())
            successes = (offer for offer in choice.order() if _keep(store, offer.id))
            kept += sum(1 for _ in islice(successes, max(0, left)))
            with store.write() as session:
                drop_surplus(session, day, site.harvest.hard_budget)
    return kept


def drop_surplus(session: Session, day: date, budget: int) -> None:
    """Delete the waiting cases that the rest of the day's budget cannot reach, which keeps their number bounded."""
    choice = _Choice.on(session, day)
    left = max(0, budget - sum(choice.spent.values()))
    if len(choice.waiting) > left:
        surplus = sorted({offer.id for offer in choice.waiting} - {offer.id for offer in islice(choice.order(), left)})
        for start in range(0, len(surplus), BATCH):
            session.execute(delete(HardCase).where(HardCase.id.in_(surplus[start : start + BATCH])))


def count_waiting(store: Store) -> int:
    """Hard cases that a later harvest may keep."""
    with store.read() as session:
        return session.scalar(select(func.count(HardCase.id))) or 0


def read_offers(session: Session, table: type[HardCase | Frame], *conditions: ColumnElement[bool]) -> list[Offer]:
    """Waiting cases or kept ones."""
    columns = table.hardness, table.id, table.plant, table.camera, table.night, table.captured_at
    query: Any = select(*columns, Likeness.x, Likeness.y).outerjoin(Likeness, Likeness.id == table.id)
    return [
        Offer(hardness, id, plant, camera, night, moment.timestamp(), x, y)
        for hardness, id, plant, camera, night, moment, x, y in session.execute(query.where(*conditions))
    ]


def drifting_cameras(session: Session, start: datetime, end: datetime) -> set[str]:
    """Those that have a larger share of the footage from `start` to `end`."""
    return set(session.scalars(select(Drift.camera).where(Drift.until >= start - AFTERMATH, Drift.since <= end)))


@dataclass(frozen=True)
class _Choice:
    """Where one day's selection stands."""

    waiting: list[Offer]
    spent: Spent
    kept: list[Offer]
    drifting: set[str]

    @classmethod
    def on(cls, session: Session, day: date) -> Self:
        start, end = _midnight(day), _midnight(day + timedelta(days=1))
        spent = {}
        for row in session.execute(select(Spending.__table__).where(Spending.day == day)):
            spent[row.plant, False, row.camera] = row.frames - row.night_frames
            spent[row.plant, True, row.camera] = row.night_frames
        kept = read_offers(session, Frame, Frame.origin == "hard", Frame.captured_at >= start, Frame.captured_at < end)
        return cls(
            read_offers(session, HardCase, HardCase.day == day), spent, kept, drifting_cameras(session, start, end)
        )

    def order(self) -> Iterator[Offer]:
        return fair_order(self.waiting, self.spent, self.kept, self.drifting)


def _keep(store: Store, case_id: str) -> bool:
    """Whether the case became a new frame. A picture that the catalog already holds costs nothing."""
    with store.read() as session:
        row = session.execute(select(HardCase.__table__).where(HardCase.id == case_id)).mappings().first()
    if row is None:
        return False
    frame = {**row, "origin": "hard", "split": "train", "standing": "queued"}
    store.frames.put(frame.pop("jpeg"))
    spending, night = {"day": frame.pop("day"), "plant": row["plant"], "camera": row["camera"]}, int(row["night"])
    with store.write() as session:
        # Since it was read, a harder twin, a drill or an erasure may have taken it.
        if not session.scalar(select(HardCase.id).where(HardCase.id == case_id).with_for_update()):
            return False
        new = session.scalar(insert(session, Frame).values(frame).on_conflict_do_nothing().returning(Frame.id))
        if new:
            session.execute(update(Likeness).where(Likeness.id == case_id).values(case_id=None, frame_id=case_id))
            old = Likeness.camera == row["camera"], Likeness.captured_at < row["captured_at"] - REMEMBERED
            session.execute(delete(Likeness).where(*old, Likeness.case_id.is_(None)))
            charge = insert(session, Spending).values(**spending, frames=1, night_frames=night)
            more = {"frames": Spending.frames + 1, "night_frames": Spending.night_frames + night}
            session.execute(charge.on_conflict_do_update(index_elements=spending, set_=more))
        session.execute(delete(HardCase).where(HardCase.id == case_id))
    return new is not None


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
