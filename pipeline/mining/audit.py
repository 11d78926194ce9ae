"""The random audit of val and test hours. It knows a frame's camera and time, and never its picture."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import select

from pipeline.core.splits import TEST_SHARE, VAL_SHARE, unit_hash
from pipeline.store.store import Store
from pipeline.store.tables.frames import Frame

SLOT = timedelta(minutes=5)
"""By default the audit draws slots and keeps the first frame of each, so its size owes nothing to a frame rate."""


class Audit:
    """One camera's draws. A rerun makes the same ones."""

    def __init__(self, store: Store, camera: str) -> None:
        site = store.workspace.site
        self._store, self._camera = store, camera
        self._by_slot = site.harvest.audit_probability is None
        self._filled: set[datetime] = set()
        slots = sum(camera.enabled for camera in site.cameras) * (VAL_SHARE + TEST_SHARE) * (timedelta(days=1) / SLOT)
        share = site.harvest.daily_budget * site.harvest.audit_share
        self.probability = site.harvest.audit_probability or min(1.0, share / slots)

    def draws(self, moment: datetime) -> bool:
        """Whether to keep the frame taken at `moment`."""
        drawn = _slot_of(moment) if self._by_slot else moment.astimezone(UTC)
        if unit_hash(f"audit:{self._camera}:{drawn.isoformat()}") >= self.probability:
            return False
        return not (self._by_slot and self._is_filled(drawn))

    def record(self, moment: datetime) -> None:
        """Note that the frame taken at `moment` was kept."""
        self._filled.add(_slot_of(moment))

    def _is_filled(self, slot: datetime) -> bool:
        if slot not in self._filled:
            inside = Frame.camera == self._camera, Frame.captured_at >= slot, Frame.captured_at < slot + SLOT
            with self._store.read() as session:
                if session.scalar(select(Frame.id).where(*inside).limit(1)):
                    self._filled.add(slot)
        return slot in self._filled


def _slot_of(moment: datetime) -> datetime:
    epoch = datetime.fromtimestamp(0, UTC)
    return epoch + (moment - epoch) // SLOT * SLOT
