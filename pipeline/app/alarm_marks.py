"""What people say of alarms: true or false. A marked alarm's frame goes to the annotators."""

from collections import Counter, defaultdict
from datetime import timedelta
from typing import Any, Literal

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from pipeline.app.alarms import camera_of, describe_alarm, find_alarm, media_path
from pipeline.cameras.sources import CameraFrame
from pipeline.core.images import admit_image
from pipeline.core.settings.cameras import Camera
from pipeline.core.splits import split_of
from pipeline.mining.admission import is_off_limits
from pipeline.mining.rows import describe, group_of
from pipeline.store.catalog import insert
from pipeline.store.store import Store
from pipeline.store.tables.alarms import Alarm, Assignment
from pipeline.store.tables.base import now
from pipeline.store.tables.frames import Frame
from pipeline.store.tables.users import AlarmMark

WINDOW = timedelta(days=7)
REASON = "Raised an alarm on a device."
"""It leaves the mark out, which would sway the annotator."""

Filter = Literal["all", "unmarked", "true", "false"]


def mark_alarm(store: Store, alarm_id: str, genuine: bool, by: str) -> str | None:
    """Record or change the mark. Returns the frame that annotators get, if they may have it."""
    alarm = find_alarm(store, alarm_id)
    with store.read() as session:
        frame = session.scalar(select(AlarmMark.frame).where(AlarmMark.alarm_id == alarm.id))
    frame = frame or _keep_frame(store, alarm)
    mark = {"genuine": genuine, "by": by, "at": now(), "frame": frame}
    with store.write() as session:
        upsert = insert(session, AlarmMark).values(alarm_id=alarm.id, **mark)
        session.execute(upsert.on_conflict_do_update(index_elements=["alarm_id"], set_=mark))
    return frame


def keep_late_frame(store: Store, alarm_id: str) -> None:
    """Give annotators the frame of an alarm that was marked before its snapshot came."""
    unsent = AlarmMark.alarm_id == alarm_id, AlarmMark.frame.is_(None)
    with store.read() as session:
        alarm = session.scalar(select(Alarm).join(AlarmMark).where(*unsent))
    if alarm and (frame := _keep_frame(store, alarm)):
        with store.write() as session:
            session.execute(update(AlarmMark).where(*unsent).values(frame=frame))


def marked_alarms(store: Store, shown: Filter, camera: str | None, offset: int, limit: int) -> list[dict[str, Any]]:
    """Alarms, newest first, each with its `mark`: None, or `genuine`, `by`, `frame` and `held_out`."""
    query = select(Alarm, AlarmMark).outerjoin(AlarmMark).order_by(Alarm.raised_at.desc(), Alarm.id)
    if shown != "all":
        query = query.where(AlarmMark.genuine.is_({"true": True, "false": False}.get(shown)))
    if camera:
        query = query.where(Alarm.camera == camera)
    with store.read() as session:
        return [
            describe_alarm(alarm) | {"mark": mark and _describe_mark(store, alarm, mark)}
            for alarm, mark in session.execute(query.offset(offset).limit(limit))
        ]


def false_alarm_rates(store: Store, only: str = "") -> dict[str, Any]:
    """The last `WINDOW`, over all and for each of `cameras`, the noisiest first.

    Each has the counts `alarms`, `true` and `false`, and two rates of false alarms per camera-day: `at_least`, of
    those so marked, and `estimate`, which takes the unmarked ones to be like the marked. A camera counts if a device
    watches it or it raised an alarm. `only` names the one camera to count.
    """
    counts: dict[str, Counter[bool | None]] = defaultdict(Counter)
    # Grouped by camera first, SQLite would walk that index over all time.
    keys = AlarmMark.genuine, Alarm.camera
    recent = select(*keys, func.count()).join_from(Alarm, AlarmMark, isouter=True).group_by(*keys)
    recent = recent.where(Alarm.camera == only) if only else recent
    with store.read() as session:
        for genuine, camera, count in session.execute(recent.where(Alarm.raised_at >= now() - WINDOW)):
            counts[camera][genuine] = count
        assigned = set(session.scalars(select(Assignment.camera)))
        first = session.scalar(select(func.min(Alarm.raised_at))) or now()
    days = max(1.0, min(WINDOW, now() - first) / timedelta(days=1))
    watched = {camera.name for camera in store.workspace.site.cameras if camera.enabled} & assigned | counts.keys()
    watched = {only} if only else watched
    cameras: list[dict[str, Any]] = [{"camera": camera} | _rates(marks, days) for camera, marks in counts.items()]
    return _rates(sum(counts.values(), Counter()), days * max(1, len(watched))) | {
        "days": days,
        "watched": len(watched),
        "cameras": sorted(cameras, key=lambda row: (-row["false"], -row["alarms"], row["camera"])),
    }


def _describe_mark(store: Store, alarm: Alarm, mark: AlarmMark) -> dict[str, Any]:
    camera = camera_of(store, alarm)
    held_out = camera is not None and _is_held_out(camera, alarm)
    return {"genuine": mark.genuine, "by": mark.by, "frame": mark.frame, "held_out": held_out}


def _is_held_out(camera: Camera, alarm: Alarm) -> bool:
    """A model chose the frame, so one of a val or test hour may be neither scored nor trained on."""
    return split_of(group_of(camera, alarm.raised_at)) != "train"


def _rates(marks: Counter[bool | None], camera_days: float) -> dict[str, Any]:
    marked = marks[True] + marks[False]
    return {
        "alarms": marks.total(),
        "true": marks[True],
        "false": marks[False],
        "at_least": marks[False] / camera_days,
        "estimate": marks[False] / marked * marks.total() / camera_days if marked else None,
    }


def _keep_frame(store: Store, alarm: Alarm) -> str | None:
    """It costs no budget and is never evicted. The label flow draws the champion's boxes on it."""
    camera, moment = camera_of(store, alarm), alarm.raised_at
    if camera is None or not alarm.snapshot or alarm.erased_at or _is_held_out(camera, alarm):
        return None
    jpeg, pixels = admit_image(media_path(store, alarm.id, "snapshot").read_bytes())
    row = describe(store.workspace.site, camera.plant, CameraFrame(pixels, moment, 0, camera.name, jpeg, camera.masks))
    row.update(camera=camera.name, group=group_of(camera, moment), split="train")
    row.update(origin="hard", hardness=1.0, reason=REASON)

    def is_allowed(session: Session) -> bool:
        return not any(is_off_limits(session, camera, frame, moment) for frame in (row["id"], alarm.frame or ""))

    with store.read() as session:
        if not is_allowed(session):
            return None
    frame = store.frames.put(row.pop("jpeg"))
    with store.write() as session:
        if not is_allowed(session):
            return None
        session.execute(insert(session, Frame).values(row).on_conflict_do_nothing())
    return frame
