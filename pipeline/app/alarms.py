"""The hub's record of alarms. Devices deliver at least once, so taking anything twice changes nothing."""

from collections.abc import Collection
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, select, update

from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes, write_atomically
from pipeline.core.settings.cameras import Camera
from pipeline.core.watching import AlarmMessage, Medium
from pipeline.store.catalog import insert, starts_with
from pipeline.store.erased import is_erased
from pipeline.store.store import Store
from pipeline.store.tables.alarms import Alarm
from pipeline.store.tables.base import now
from pipeline.store.tables.users import AlarmMark

SUFFIXES: dict[Medium, str] = {"snapshot": ".jpg", "clip": ".mp4"}
ERASED_AT_ONCE = 500


def record_alarm(store: Store, device: str, alarm: AlarmMessage) -> None:
    """Keep an alarm under the name of the device that sent it, whichever it names itself."""
    with store.write() as session:
        row = alarm.model_dump() | {"device": device}
        session.execute(insert(session, Alarm).values(row).on_conflict_do_nothing())


def record_medium(store: Store, device: str, alarm_id: str, medium: Medium, content: bytes) -> None:
    """Keep the snapshot or the clip of one of the device's alarms, unless its pictures were erased."""
    with store.read() as session:
        alarm = session.get(Alarm, alarm_id)
    if alarm is None or alarm.device != device:
        raise UserError("This device has sent no such alarm.")
    if medium == "snapshot" and hash_bytes(content) != alarm.frame:
        raise UserError("The snapshot does not match its alarm's hash.")
    if getattr(alarm, medium):
        return
    path = media_path(store, alarm_id, medium)
    write_atomically(path, content)
    with store.write() as session:
        unerased = update(Alarm).where(Alarm.id == alarm_id, Alarm.erased_at.is_(None))
        forgotten = is_erased(session, alarm.frame or "", alarm.camera, alarm.raised_at)
        change: dict[str, Any] = {"erased_at": now()} if forgotten else {medium: True}
        changed = session.scalar(unerased.values(change).returning(Alarm.id))
    if forgotten or not changed:
        path.unlink(missing_ok=True)


def media_path(store: Store, alarm_id: str, medium: Medium) -> Path:
    """Where an alarm's snapshot or clip lies, if the hub has it."""
    return store.workspace.state / "alarms" / alarm_id[:2] / f"{alarm_id}{SUFFIXES[medium]}"


def list_alarms(
    store: Store, camera: str | None = None, since: datetime | None = None, limit: int = 50
) -> list[dict[str, Any]]:
    """The newest alarms first."""
    query = select(Alarm).where(*_among([camera] if camera else None, since)).order_by(Alarm.raised_at.desc())
    with store.read() as session:
        return [describe_alarm(alarm) for alarm in session.scalars(query.limit(limit))]


def find_alarm(store: Store, start: str) -> Alarm:
    """The one alarm whose id starts so."""
    query = select(Alarm).where(starts_with(Alarm.id, start.strip().lower()))
    with store.read() as session:
        found = session.scalars(query.limit(2)).all()
    if len(found) != 1:
        cause = "Several alarms have" if found else "No alarm has"
        raise UserError(f"{cause} an id that starts with {start!r}. `helmetloop alarms list` shows them.")
    return found[0]


def describe_alarm(alarm: Alarm) -> dict[str, Any]:
    """An alarm's columns, ready for JSON."""
    values = {column.name: getattr(alarm, column.name) for column in Alarm.__table__.columns}
    return {key: value.isoformat() if isinstance(value, datetime) else value for key, value in values.items()}


def camera_of(store: Store, alarm: Alarm) -> Camera | None:
    """None once it has left the inventory."""
    return next((camera for camera in store.workspace.site.cameras if camera.name == alarm.camera), None)


def erase_alarm_media(
    store: Store,
    cameras: Collection[str] | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    frames: Collection[str] | None = None,
) -> int:
    """Erase the pictures of the alarms that fit all that is given, and count those alarms. Their rows stay."""
    conditions = _among(cameras, since)
    if until:
        conditions.append(Alarm.raised_at < until)
    if frames is not None:
        copied = select(AlarmMark.alarm_id).where(AlarmMark.frame.in_(frames))  # sent to labelling from the console
        conditions.append(Alarm.frame.in_(frames) | Alarm.id.in_(copied))
    return _erase(store, conditions)


def expire_alarm_media(store: Store) -> int:
    """Erase the pictures that the hub has had for `edge.keep_media_days`. A device's clock has no say."""
    return _erase(store, [Alarm.received_at < now() - timedelta(days=store.workspace.site.edge.keep_media_days)])


def _among(cameras: Collection[str] | None, since: datetime | None) -> list[ColumnElement[bool]]:
    conditions: list[ColumnElement[bool]] = []
    if cameras is not None:
        conditions.append(Alarm.camera.in_(cameras))
    if since:
        conditions.append(Alarm.raised_at >= since)
    return conditions


def _erase(store: Store, conditions: list[ColumnElement[bool]]) -> int:
    """Uploads are barred first and the files forgotten last, so the next run finishes a killed one."""
    with store.write() as session:
        session.execute(update(Alarm).where(*conditions, Alarm.erased_at.is_(None)).values(erased_at=now()))
    unfinished = select(Alarm.id).where(Alarm.erased_at.is_not(None), Alarm.snapshot | Alarm.clip)
    erased = 0
    while True:
        with store.read() as session:
            ids = session.scalars(unfinished.limit(ERASED_AT_ONCE)).all()
        if not ids:
            return erased
        for alarm_id in ids:
            for medium in SUFFIXES:
                media_path(store, alarm_id, medium).unlink(missing_ok=True)
        with store.write() as session:
            session.execute(update(Alarm).where(Alarm.id.in_(ids)).values(snapshot=False, clip=False))
        erased += len(ids)
