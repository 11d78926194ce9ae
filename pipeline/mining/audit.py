"""The random audit of val and test hours. It knows a frame's camera, time and movement, and never what a model saw."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from pipeline.core.settings.cameras import Camera
from pipeline.core.settings.site import Site
from pipeline.core.splits import TEST_SHARE, VAL_SHARE, unit_hash
from pipeline.mining.notes import Notes
from pipeline.mining.rows import DAYTIME, is_late

SLOT = timedelta(minutes=5)
"""By default the audit draws among the first frames of slots, so its size owes nothing to a frame rate."""
MOVEMENT_ODDS = 5
"""How much likelier a slot with movement is to be drawn than a still one."""
MEMORY_SLOTS = 100


def slot_of(moment: datetime) -> int:
    """Slots count from 1970."""
    return int(moment.timestamp() // SLOT.total_seconds())


class Audit:
    """One camera's draws. A rerun makes the same ones.

    Each plant gets an equal part of the audit, half by day and half by night, shared equally by its cameras.
    """

    def __init__(self, site: Site, camera: Camera, notes: Notes) -> None:
        self._site, self._camera, self._notes = site, camera, notes
        plants = Counter(one.plant for one in site.cameras if one.enabled)
        self._frames_a_day = site.harvest.daily_budget * site.harvest.audit_share / len(plants) / plants[camera.plant]

    def frame_chance(self, moment: datetime) -> float | None:
        """The chance of the draw, if `audit_probability` is set and draws the frame taken at `moment`."""
        return self._draw(moment.astimezone(UTC).isoformat(), self._site.harvest.audit_probability or 0)

    def slot_chance(self, moment: datetime, *, moving: bool) -> float | None:
        """The chance of the draw, if the slot that this frame opens is drawn. Ask once a slot."""
        night = is_late(self._site, self._camera.plant, moment)
        hours = timedelta(hours=24 - len(DAYTIME) if night else len(DAYTIME))
        average = self._frames_a_day / 2 / (hours / SLOT * (VAL_SHARE + TEST_SHARE))
        busy = self._notes.busy_by_night if night else self._notes.busy_by_day
        # Whatever the camera's traffic, the two chances average out to its part.
        if_moving = min(1.0, average * MOVEMENT_ODDS / (1 - busy + MOVEMENT_ODDS * busy))
        if_still = min(1.0, max(if_moving / MOVEMENT_ODDS, (average - busy * if_moving) / max(1 - busy, 1e-6)))
        busy += (moving - busy) / MEMORY_SLOTS
        if night:
            self._notes.busy_by_night = busy
        else:
            self._notes.busy_by_day = busy
        return self._draw(str(slot_of(moment)), if_moving if moving else if_still)

    def _draw(self, ticket: str, chance: float) -> float | None:
        return chance if unit_hash(f"audit:{self._camera.name}:{ticket}") < chance else None
