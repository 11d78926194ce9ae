"""Sharing each day's budget of hard cases among plants and cameras, and over the hours of the day."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice
from typing import NamedTuple

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from pipeline.store.catalog import insert
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.cameras import CameraState, HardCase, Spending
from pipeline.store.tables.frames import Frame

HEAD_START = timedelta(hours=1)
"""A day's budget is released evenly, this far ahead of the clock, so a first harvest at midnight yields something."""


class Offer(NamedTuple):
    """A waiting hard case. Of two offers, the harder sorts last."""

    hardness: float
    id: str
    plant: str
    camera: str


def fair_order(offers: Iterable[Offer], spent: Mapping[tuple[str, str], int]) -> Iterator[Offer]:
    """Each turn goes to the plant that has had least, there to the camera that has had least, and to its hardest frame.

    `spent` is what each (plant, camera) has had already. Ties go to the harder frame, and no turn is left unused.
    """
    queues: dict[str, dict[str, list[Offer]]] = defaultdict(lambda: defaultdict(list))
    for offer in sorted(offers):
        queues[offer.plant][offer.camera].append(offer)
    by_camera, by_plant = Counter(spent), Counter[str]()
    for (plant, _), frames in spent.items():
        by_plant[plant] += frames

    def next_at(plant: str) -> Offer:
        best = (queue[-1] for queue in queues[plant].values())
        return max(best, key=lambda offer: (-by_camera[plant, offer.camera], offer))

    heads = {plant: next_at(plant) for plant in queues}
    while heads:
        offer = max(heads.values(), key=lambda offer: (-by_plant[offer.plant], offer))
        yield offer
        by_plant[offer.plant] += 1
        by_camera[offer.plant, offer.camera] += 1
        cameras = queues[offer.plant]
        cameras[offer.camera].pop()
        if not cameras[offer.camera]:
            del cameras[offer.camera]
        if cameras:
            heads[offer.plant] = next_at(offer.plant)
        else:
            del heads[offer.plant]


def allowance(budget: int, day: date, clock: datetime) -> int:
    """How much of a day's budget may be spent by `clock`."""
    elapsed = (clock + HEAD_START - datetime.combine(day, time(), UTC)) / timedelta(days=1)
    return math.ceil(budget * min(1.0, max(0.0, elapsed)))


def drop_surplus(session: Session, day: date, budget: int) -> None:
    """Delete the waiting cases that the rest of the day's budget cannot reach, which keeps their number bounded."""
    offers, spent = _offers(session, day)
    left = max(0, budget - sum(spent.values()))
    if len(offers) > left:
        for offer in islice(fair_order(offers, spent), left, None):
            session.execute(delete(HardCase).where(HardCase.id == offer.id))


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
                offers, spent = _offers(session, day)
            left = allowance(site.harvest.hard_budget, day, clock) - sum(spent.values())
            successes = (offer for offer in fair_order(offers, spent) if _keep(store, offer.id))
            kept += sum(1 for _ in islice(successes, max(0, left)))
            with store.write() as session:
                drop_surplus(session, day, site.harvest.hard_budget)
    return kept


def count_waiting(store: Store) -> int:
    """Hard cases that a later harvest may keep."""
    with store.read() as session:
        return session.scalar(select(func.count(HardCase.id))) or 0


def _offers(session: Session, day: date) -> tuple[list[Offer], dict[tuple[str, str], int]]:
    columns = HardCase.hardness, HardCase.id, HardCase.plant, HardCase.camera
    offers = [Offer(*row) for row in session.execute(select(*columns).where(HardCase.day == day))]
    spending = session.scalars(select(Spending).where(Spending.day == day))
    return offers, {(row.plant, row.camera): row.frames for row in spending}


def _keep(store: Store, case_id: str) -> bool:
    """Whether the case became a new frame. A picture that the catalog already holds costs nothing."""
    with store.read() as session:
        row = session.execute(select(HardCase.__table__).where(HardCase.id == case_id)).mappings().first()
    if row is None:
        return False
    frame = {**row, "origin": "hard", "split": "train"}
    store.frames.put(frame.pop("jpeg"))
    spending = {"day": frame.pop("day"), "plant": row["plant"], "camera": row["camera"]}
    with store.write() as session:
        session.execute(delete(HardCase).where(HardCase.id == case_id))
        if not session.scalar(insert(session, Frame).values(frame).on_conflict_do_nothing().returning(Frame.id)):
            return False
        charge = insert(session, Spending).values(**spending, frames=1)
        session.execute(charge.on_conflict_do_update(index_elements=spending, set_={"frames": Spending.frames + 1}))
    return True
