"""What people say of alarms: true or false. A marked alarm's frame goes to the annotators."""

from collections import Counter, defaultdict
from datetime import timedelta
from typing import Any, Literal

from sqlalchemy import func, select

from pipeline.app.alarms import describe_alarm, find_alarm, media_path
from pipeline.cameras.sources import CameraFrame
from pipeline.core.images import admit_image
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

Filter = Literal["all", "unmarked", "true", "false"]


def mark_alarm(store: Store, alarm_id: str, genuine: bool, by: str) -> str | None:
    """Record or change the mark. Returns the frame that annotators get, if they may have it."""
    alarm = find_alarm(store, alarm_id)
    frame = _keep_frame(store, alarm, f"Raised an alarm, which {by} marked {'true' if genuine else 'false'}.")
    mark = {"genuine": genuine, "by": by, "at": now()} | ({"frame": frame} if frame else {})
    with store.write() as session:
        upsert = insert(session, AlarmMark).values(alarm_id=alarm.id, **mark)
        session.execute(upsert.on_conflict_do_update(index_elements=["alarm_id"], set_=mark))
    return frame


def marked_alarms(store: Store, shown: Filter, camera: str | None, offset: int, limit: int) -> list[dict[str, Any]]:
    """Alarms, newest first, each with its `mark`: None, or `genuine`, `by` and `frame`."""
    query = select(Alarm, AlarmMark).outerjoin(AlarmMark).order_by(Alarm.raised_at.desc(), Alarm.id)
    if shown != "all":
        query = query.where(AlarmMark.genuine.is_({"true": True, "false": False}.get(shown)))
    if camera:
        query = query.where(Alarm.camera == camera)
    with store.read() as session:
        return [
            describe_alarm(alarm) | {"mark": mark and {"genuine": mark.genuine, "by": mark.by, "frame": mark.frame}}
            for alarm, mark in session.execute(query.offset(offset).limit(limit))
        ]


def false_alarm_rates(store: Store) -> dict[str, Any]:
    """The last `WINDOW`, over all and for each of `cameras`, the noisiest first.

    Each has the counts `alarms`, `true` and `false`, and two rates of false alarms per camera-day: `at_least`, of
    those so marked, and `estimate`, which takes the unmarked ones to be like the marked. A camera counts if a device
    watches it or it raised an alarm.
    """
    counts: dict[str, Counter[bool | None]] = defaultdict(Counter)
    recent = select(Alarm.camera, AlarmMark.genuine).outerjoin(AlarmMark).where(Alarm.raised_at >= now() - WINDOW)
    with store.read() as session:
        for (camera, genuine), count in Counter(map(tuple, session.connection().execute(recent))).items():
            counts[camera][genuine] = count
        assigned = set(session.scalars(select(Assignment.camera)))
        first = session.scalar(select(func.min(Alarm.raised_at))) or now()
    days = max(1.0, min(WINDOW, now() - first) / timedelta(days=1))
    watched = {camera.name for camera in store.workspace.site.cameras if camera.enabled} & assigned | counts.keys()
    cameras = [{"camera": camera} | _rates(marks, days) for camera, marks in counts.items()]
    return _rates(sum(counts.values(), Counter()), days * max(1, len(watched))) | {
        "days": days,
        "watched": len(watched),
        "cameras": sorted(cameras, key=lambda row: (-row["false"], -row["alarms"], row["camera"])),
    }


def _rates(marks: Counter[bool | None], camera_days: float) -> dict[str, Any]:
    marked = marks[True] + marks[False]
    return {
        "alarms": marks.total(),
        "true": marks[True],
        "false": marks[False],
        "at_least": marks[False] / camera_days,
        "estimate": marks[False] / marked * marks.total() / camera_days if marked else None,
    }


def _keep_frame(store: Store, alarm: Alarm, reason: str) -> str | None:
    """It costs no budget and is never evicted. A model chose it, so one of a val or test hour must stay out."""
    site = store.workspace.site
    camera = next((camera for camera in site.cameras if camera.name == alarm.camera), None)
    if camera is None or not alarm.snapshot or split_of(group := group_of(camera, alarm.raised_at)) != "train":
        return None
    jpeg, pixels = admit_image(media_path(store, alarm.id, "snapshot").read_bytes())
    row = describe(site, camera.plant, CameraFrame(pixels, alarm.raised_at, 0, camera.name, jpeg, camera.masks))
    jpeg = row.pop("jpeg")
    row.update(camera=camera.name, group=group, split="train", origin="hard", hardness=1.0, reason=reason)
    hashes = row["id"], alarm.frame or ""
    with store.read() as session:
        if any(is_off_limits(session, camera, frame, alarm.raised_at) for frame in hashes):
            return None
    frame = store.frames.put(jpeg)
    with store.write() as session:
        if any(is_off_limits(session, camera, frame, alarm.raised_at) for frame in hashes):
            return None
        session.execute(insert(session, Frame).values(row).on_conflict_do_nothing())
    return frame
