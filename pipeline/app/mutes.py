"""Muting a camera or one spot of it. Every mute expires, and its record stays."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import select

from pipeline.app.alarms import find_alarm
from pipeline.core.errors import UserError
from pipeline.core.watching import Silence
from pipeline.store.store import Store
from pipeline.store.tables.alarms import Alarm, Mute
from pipeline.store.tables.base import now

LONGEST = timedelta(days=30)
SPOT_MARGIN = 0.25
"""How far a spot reaches beyond each side of an alarm's box, in box sizes."""
UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 604_800),
}
_SPOT_HELP = "A spot is LEFT,TOP,RIGHT,BOTTOM, each from 0 to 1 of the frame, such as 0.4,0.1,0.5,0.3."
_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) *([a-z]+) *")


def parse_duration(text: str) -> timedelta:
    """A length of time such as `90m`, `2 hours` or `1d12h`."""
    plain = text.strip().lower()
    parts = _DURATION_PART.findall(plain)
    if not parts or _DURATION_PART.sub("", plain) or any(unit not in UNITS for _, unit in parts):
        raise UserError(f"{text!r} is no length of time. Give a number and a unit, such as 30m, 2h or 7d.")
    seconds = sum(float(number) * UNITS[unit] for number, unit in parts)
    return timedelta(seconds=min(seconds, 5200 * UNITS["w"]))  # a century; more would overflow a date


def parse_spot(text: str) -> list[float]:
    """Four numbers, whatever separates them."""
    try:
        return [float(number) for number in re.split(r"[\s,;]+", text.strip(" []()"))]
    except ValueError:
        raise UserError(_SPOT_HELP) from None


def spot_of_alarm(store: Store, alarm_id: str) -> tuple[str, list[float]]:
    """The camera of an alarm, and a spot that just holds its box."""
    alarm = find_alarm(store, alarm_id)
    left, top, right, bottom = alarm.box
    across, down = SPOT_MARGIN * (right - left), SPOT_MARGIN * (bottom - top)
    corners = left - across, top - down, right + across, bottom + down
    sides = (alarm.width, alarm.height) * 2
    return alarm.camera, [round(min(max(corner / side, 0), 1), 4) for corner, side in zip(corners, sides, strict=True)]


def mute(
    store: Store, camera: str, duration: timedelta, by: str, reason: str, spot: Sequence[float] | None = None
) -> dict[str, Any]:
    """Mute from now on. `spot` is x1, y1, x2, y2 in shares of the frame. Devices follow at their next poll."""
    if not timedelta(0) < duration <= LONGEST:
        raise UserError(
            f"A mute lasts up to {LONGEST.days} days. To leave a place out for good, give the camera a zone."
        )
    if not reason.strip():
        raise UserError("Say why with --reason: nobody is warned of a bare head there while it is muted.")
    if spot is not None and not (len(spot) == 4 and 0 <= spot[0] < spot[2] <= 1 and 0 <= spot[1] < spot[3] <= 1):
        raise UserError(_SPOT_HELP)
    with store.write() as session:
        listed = any(one.name == camera for one in store.workspace.site.cameras)
        if not listed and not session.scalar(select(Alarm.id).where(Alarm.camera == camera).limit(1)):
            raise UserError(f"No camera is named {camera!r}. `helmetloop cameras list` shows them.")
        start = now()
        row = Mute(camera=camera, spot=spot and list(spot), since=start, until=start + duration, by=by, reason=reason)
        session.add(row)
    return _describe(row)


def unmute(store: Store, mute_id: int, by: str) -> dict[str, Any]:
    """End a mute early. One that has ended stays as it is."""
    with store.write() as session:
        row = session.get(Mute, mute_id)
        if row is None:
            raise UserError(f"There is no mute {mute_id}. `helmetloop alarms mutes` lists them.")
        if _state(row) == "active":
            row.lifted_at, row.lifted_by = now(), by
    return _describe(row)


def list_mutes(store: Store) -> list[dict[str, Any]]:
    """Every mute there has been, newest first."""
    with store.read() as session:
        return [_describe(row) for row in session.scalars(select(Mute).order_by(Mute.id.desc()))]


def silences(store: Store) -> list[Silence]:
    """The mutes in force."""
    with store.read() as session:
        rows = session.scalars(select(Mute).where(Mute.until > now(), Mute.lifted_at.is_(None)).order_by(Mute.id))
        return [Silence.model_validate(row, from_attributes=True) for row in rows]


def _state(row: Mute) -> str:
    if row.lifted_at:
        return "lifted"
    return "active" if row.until > now() else "expired"


def _describe(row: Mute) -> dict[str, Any]:
    return {
        "id": row.id,
        "state": _state(row),
        "camera": row.camera,
        "spot": row.spot,
        "since": row.since.isoformat(timespec="seconds"),
        "until": row.until.isoformat(timespec="seconds"),
        "by": row.by,
        "reason": row.reason,
        "lifted_at": row.lifted_at.isoformat(timespec="seconds") if row.lifted_at else None,
        "lifted_by": row.lifted_by,
    }
