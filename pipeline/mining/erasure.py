"""Erasing the pictures that the harvest holds outside the frames."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import ColumnElement, delete, select, update

from pipeline.mining.budget import BATCH
from pipeline.store.store import Store
from pipeline.store.tables.cameras import CameraState, Habit, HardCase
from pipeline.store.tables.frames import Frame


def erase_pictures(
    store: Store,
    cameras: Collection[str] | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    frames: Collection[str] | None = None,
) -> list[str]:
    """Erase the waiting cases that meet every condition given, and return their ids.

    Their cameras also lose the small pictures that they are compared with, and learn those anew.
    """
    conditions: list[ColumnElement[bool]] = []
    if cameras is not None:
        conditions.append(HardCase.camera.in_(cameras))
    if since:
        conditions.append(HardCase.captured_at >= since)
    if until:
        conditions.append(HardCase.captured_at < until)
    with store.write() as session:
        cases = {row.id: row.camera for row in session.execute(select(HardCase.id, HardCase.camera).where(*conditions))}
        if frames is None:
            named = set(session.scalars(select(CameraState.name)) if cameras is None else cameras)
        else:
            cases = {id: cases[id] for id in frames if id in cases}
            stored = (session.get(Frame, id) for id in frames)
            named = {*cases.values(), *(frame.camera for frame in stored if frame and frame.camera)}
        ids = sorted(cases)
        for start in range(0, len(ids), BATCH):
            session.execute(delete(HardCase).where(HardCase.id.in_(ids[start : start + BATCH])))
        # A read that is under way holds them in memory, so it must not save again.
        session.execute(
            update(CameraState).where(CameraState.name.in_(named)).values(scene=None, health=None, reader="")
        )
        if frames is None and since is None and until is None:
            session.execute(delete(Habit).where(Habit.camera.in_(named)))
    return ids
