"""The random audit of val and test hours. It knows a frame's camera, time and movement, and never what a model saw."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from pipeline.cameras.sources import CameraFrame
from pipeline.core.settings.cameras import Camera
from pipeline.core.settings.site import Site
from pipeline.core.splits import SLOT, TEST_SHARE, VAL_SHARE, slot_is_drawn, slot_of, split_of, unit_hash
from pipeline.mining.admission import is_off_limits
from pipeline.mining.notes import Notes
from pipeline.mining.rows import DAYTIME, Row, describe, group_of, is_late
from pipeline.store.catalog import insert
from pipeline.store.store import Store
from pipeline.store.tables.frames import Frame

REASON = "Drawn at random, to measure the model fairly."
MOVEMENT_ODDS = 5
"""How much likelier a slot with movement is to be drawn than a still one."""
MEMORY_SLOTS = 100


def even_chance(site: Site, camera: Camera, hours: float = 24) -> float:
    """The chance for each slot that yields the camera's part of the audit within these hours of an average day.

    Plants get equal parts, which their cameras share equally.
    """
    plants = site.enabled_cameras + Counter({camera.plant: not camera.enabled})
    frames = site.harvest.daily_budget * site.harvest.audit_share / len(plants) / plants[camera.plant]
    return min(1.0, frames / (timedelta(hours=hours) / SLOT * (VAL_SHARE + TEST_SHARE)))


class Audit:
    """One camera's draws, half by day and half by night. A rerun makes the same ones."""

    def __init__(self, site: Site, camera: Camera, notes: Notes) -> None:
        self._site, self._camera, self._notes = site, camera, notes
        self._averages = [even_chance(site, camera, 2 * hours) for hours in (len(DAYTIME), 24 - len(DAYTIME))]

    def frame_chance(self, moment: datetime) -> float | None:
        """The chance of the draw, if `audit_probability` is set and draws the frame taken at `moment`."""
        chance = self._site.harvest.audit_probability
        ticket = f"audit:{self._camera.name}:{moment.astimezone(UTC).isoformat()}"
        return chance if chance and unit_hash(ticket) < chance else None

    def slot_chance(self, moment: datetime, *, moving: bool) -> float | None:
        """The chance of the draw, if the slot that this frame opens is drawn. Ask once a slot."""
        night = is_late(self._site, self._camera.plant, moment)
        average, busy = self._averages[night], self._notes.busy[night]
        self._notes.busy[night] += (moving - busy) / MEMORY_SLOTS
        # Whatever the camera's traffic, the two chances average out to its part.
        if_moving = min(1.0, average * MOVEMENT_ODDS / (1 - busy + MOVEMENT_ODDS * busy))
        if_still = min(1.0, max(if_moving / MOVEMENT_ODDS, (average - busy * if_moving) / max(1 - busy, 1e-6)))
        chance = if_moving if moving else if_still
        return chance if slot_is_drawn(self._camera.name, moment, chance) else None


def store_drawn(store: Store, camera: Camera, frame: CameraFrame, chance: float) -> Row | None:
    """Store a drawn frame's picture, if it may be kept, and return the row for `record_drawn`."""
    site, group = store.workspace.site, group_of(camera, frame.captured_at)
    row: Row = describe(site, camera.plant, frame) | {"camera": camera.name, "group": group, "split": split_of(group)}
    with store.read() as session:
        if not _may_keep(session, site, camera, row):
            return None
    store.frames.put(row.pop("jpeg"))
    return row | {"origin": "audit", "probability": chance, "reason": REASON}


def record_drawn(session: Session, site: Site, camera: Camera, row: Row) -> bool:
    """Whether it became a new frame."""
    add = insert(session, Frame).values(row).on_conflict_do_nothing().returning(Frame.id)
    return _may_keep(session, site, camera, row) and session.scalar(add) is not None


def _may_keep(session: Session, site: Site, camera: Camera, row: Row) -> bool:
    if site.harvest.audit_probability is None:
        start = datetime.fromtimestamp(0, UTC) + slot_of(row["captured_at"]) * SLOT
        in_slot = Frame.camera == camera.name, Frame.captured_at >= start, Frame.captured_at < start + SLOT
        if session.scalar(select(Frame.id).where(*in_slot).limit(1)):  # from a device, or from a file that came late
            return False
    return not is_off_limits(session, camera, row["id"], row["captured_at"])
