"""Drills: staged walk-throughs and incidents, kept outside the budget and split by event. No model sees them."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.orm import Session

from pipeline.cameras.sources import CameraError, CameraFrame, Source
from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes, printable
from pipeline.core.images import encode_jpeg
from pipeline.core.progress import Progress
from pipeline.core.settings.cameras import Camera
from pipeline.core.settings.site import Site
from pipeline.core.splits import Split, drill_split
from pipeline.core.times import parse_time
from pipeline.mining.admission import DRILL_MARGIN
from pipeline.mining.drill_footage import Footage, live_footage, recorded_footage
from pipeline.mining.rows import area_of, camera_named, describe
from pipeline.store.catalog import insert
from pipeline.store.erased import is_erased
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.cameras import Drill, HardCase
from pipeline.store.tables.datasets import VersionedFrame
from pipeline.store.tables.frames import Frame

SAME_EVENT = timedelta(minutes=30)
"""Drills at one plant that come this close show the same people, so they are one piece of evidence."""
MAX_NAME = 100
REASON = "From a drill: label every head."


def record_drill(
    store: Store,
    *,
    camera: str | None = None,
    plant: str | None = None,
    recording: Path | None = None,
    start: str | None = None,
    end: str | None = None,
    event: str | None = None,
    frames: int = 30,
    progress: Progress = lambda done, total: None,
) -> dict[str, Any]:
    """Keep about `frames` frames of a camera's time range, or of a recording from a camera or elsewhere at a plant.

    Times are as people type them. Returns `plant`, `event`, `split`, ISO `start` and `end`, the number of `frames`
    read and of those `added`, how many other frames of that time are `withheld` from now on, and `problems`.
    """
    site, problems = store.workspace.site, list[str]()
    view = camera_named(site, camera) if camera else None
    plant = _plant_of(site, view, plant, recording)
    if event is not None and not (0 < len(event) <= MAX_NAME and event.isprintable()):
        raise UserError(f"An event's name is 1 to {MAX_NAME} printable characters.")
    source = Source.of(store.workspace, view) if view else Source("", zone=ZoneInfo(site.plants[plant].timezone))
    if recording:
        source = replace(source, url=str(recording.absolute()))
    first = parse_time(start, source.zone) if start else None
    last = parse_time(end, source.zone, first and first.astimezone(source.zone).date()) if end else None
    if first and last and last <= first:
        raise UserError("--to is not after --from. For a drill that passes midnight, give --to its date too.")
    if not recording and not (first and last):
        raise UserError("Say when the drill was with --from and --to, or give its file with --recording.")
    if source.live and first and last:
        footage = live_footage(source, first, last, frames)
    else:
        footage = recorded_footage(source, first, last, frames, problems.append)

    drill, counts = None, {"frames": 0, "added": 0, "withheld": 0}
    try:
        for frame in footage.frames:
            if drill is None:  # only now, so that a drill without footage withholds nothing
                with lease(store, "harvest-budget", wait=True), store.write() as session:
                    drill, counts["withheld"] = _claim(session, site, plant, view, footage, event)
            counts["frames"] += 1
            counts["added"] += _keep(store, drill, camera, frame)
            progress(counts["frames"], max(frames, counts["frames"]))
    except CameraError as error:
        if drill is None:
            raise
        problems.append(str(error))
    if drill is None:
        raise UserError(f"{source} gave no frame in that time. Check it with `helmetloop cameras check`.")
    times = {"start": drill.start.isoformat(), "end": drill.end.isoformat()}
    summary = {"plant": plant, "event": drill.event, "split": drill.split, **times, **counts}
    return summary | {"problems": [printable(problem) for problem in problems]}


def _plant_of(site: Site, camera: Camera | None, plant: str | None, recording: Path | None) -> str:
    if camera:
        if plant not in (None, camera.plant):
            raise UserError(f"Camera {camera.name!r} is at plant {camera.plant!r}. Leave out --plant.")
        return camera.plant
    if not (recording and plant):
        raise UserError("Name the camera, or give --recording and --plant for footage from any other.")
    if plant not in site.plants:
        raise UserError(f"No plant is named {plant!r}. site.yaml has: {', '.join(site.plants) or 'none'}.")
    return plant


def _claim(
    session: Session, site: Site, plant: str, camera: Camera | None, footage: Footage, event: str | None
) -> tuple[Drill, int]:
    """Fix the event and its split, and take that time away from the harvest. Also returns the frames withheld."""
    area = area_of(camera) if camera else ""

    def overlapping(table: type[Frame | HardCase]) -> list[ColumnElement[bool]]:
        when = table.captured_at.between(footage.start - DRILL_MARGIN, footage.end + DRILL_MARGIN)
        sharing = [one.name for one in site.cameras if area_of(one) == area]
        return [table.plant == plant, when, *([table.camera.in_(sharing)] if camera else [])]

    others = [*overlapping(Frame), Frame.origin != "drill"]
    trained_on = select(Frame.id).join(VersionedFrame).where(*others, Frame.split == "train").limit(1)
    event, split = _event(session, plant, footage, event, learnt=session.scalar(trained_on) is not None)
    row = {"plant": plant, "area": area, "start": footage.start, "end": footage.end, "event": event, "split": split}
    session.execute(insert(session, Drill).values(row).on_conflict_do_nothing())
    session.execute(delete(HardCase).where(*overlapping(HardCase)))
    if split == "train":
        others.append(Frame.split != "train")
    withhold = update(Frame).where(*others, Frame.standing.is_distinct_from("withheld")).values(standing="withheld")
    return Drill(**row), len(session.scalars(withhold.returning(Frame.id)).all())


def _event(session: Session, plant: str, footage: Footage, name: str | None, *, learnt: bool) -> tuple[str, Split]:
    """`learnt` says that a dataset version holds train frames of this time, so a model may know them."""
    at_plant = select(Drill).where(Drill.plant == plant).order_by(Drill.start)
    close = Drill.start <= footage.end + SAME_EVENT, Drill.end >= footage.start - SAME_EVENT
    known = session.scalar(at_plant.where(*close)) or session.scalar(at_plant.where(Drill.event == name))
    if known is None:
        name = name or f"{footage.start:%Y-%m-%dT%H:%MZ}"
        return name, "train" if learnt else drill_split(_group(plant, name))
    if learnt and known.split != "train":
        raise UserError(
            f"This view of event {known.event!r} is in a dataset version's train frames already, "
            f"so it cannot join the event's {known.split} frames. Leave it out."
        )
    return known.event, known.split


def _keep(store: Store, drill: Drill, camera: str | None, frame: CameraFrame) -> bool:
    row, group = describe(store.workspace.site, drill.plant, frame), _group(drill.plant, drill.event)
    with store.read() as session:
        erased = is_erased(session, row["id"], camera, frame.captured_at)
        # The harvest had it first. Without it, the model that chose it would shape the test, so keep a copy.
        if session.scalar(select(Frame.standing).where(Frame.id == row["id"])) == "withheld":
            row["jpeg"] = encode_jpeg(frame.pixels, quality=96)
            row["id"] = hash_bytes(row["jpeg"])
        if erased or is_erased(session, row["id"]):
            return False
    store.frames.put(row.pop("jpeg"))
    row.update(origin="drill", camera=camera, group=group, split=drill.split, reason=REASON)
    with store.write() as session:
        add = insert(session, Frame).values(row).on_conflict_do_nothing().returning(Frame.id)
        return not is_erased(session, row["id"], camera, frame.captured_at) and session.scalar(add) is not None


def _group(plant: str, event: str) -> str:
    return f"{plant}/drill/{event}"
