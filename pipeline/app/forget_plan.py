"""What a request to forget would erase. Nothing here changes anything."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, func, select, union
from sqlalchemy.orm import Session

from pipeline.app.backup.journal import describe_backups
from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes
from pipeline.core.images import admit_image
from pipeline.core.settings.site import Site
from pipeline.core.times import parse_time
from pipeline.datasets.formats.source import read_file
from pipeline.datasets.history import versions_holding
from pipeline.datasets.twins import twin_pairs
from pipeline.datasets.versions import NO_PLANT
from pipeline.inference.bundle import Manifest
from pipeline.store.catalog import in_batches
from pipeline.store.store import Store
from pipeline.store.tables.alarms import Alarm, Assignment
from pipeline.store.tables.base import now
from pipeline.store.tables.cameras import HardCase
from pipeline.store.tables.datasets import FrameThumbnail, ImportedPhoto
from pipeline.store.tables.erasures import ErasedFrame, Erasure
from pipeline.store.tables.frames import Annotation, Frame
from pipeline.store.tables.models import Model

MIN_PREFIX = 8
COPIES = "Copies of backups, exports, clones and their DVC caches, and old object versions in a bucket"
SOURCES = "The recordings and folders that the frames were read from"


@dataclass(frozen=True)
class Request:
    """Single frames, or the footage up to `until` of one camera or of all."""

    frames: frozenset[str] = frozenset()
    camera: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def covers(self, camera: Any, moment: Any) -> list[ColumnElement[bool]]:
        """The conditions on a table's camera and time columns that select the footage."""
        conditions = [moment < self.until]
        if self.since:
            conditions.append(moment >= self.since)
        if self.camera:
            conditions.append(camera == self.camera)
        return conditions


def read_request(
    store: Store, frames: Sequence[str], camera: str | None = None, since: str | None = None, until: str | None = None
) -> Request:
    """Check what a person typed. A frame is an image file or the start of an id."""
    footage = any(option is not None for option in (camera, since, until))
    if bool(frames) == footage:
        raise UserError("Say what to forget: either frames, or footage with --camera, --since and --until.")
    if frames:
        with store.read() as session:
            return Request(frozenset(_find_frame(session, text) for text in frames))
    if camera is not None:
        _check_camera(store, camera)
    start, end = (None if text is None else _read_time(store.workspace.site, camera, text) for text in (since, until))
    end = min(end or now(), now())  # a later end would blind the harvest until then
    if start and start >= end:
        raise UserError(f"--since is {start:%Y-%m-%d %H:%M} UTC, which is not before --until or now. Correct it.")
    return Request(camera=camera, since=start, until=end)


def _frames_of(session: Session, request: Request) -> set[str]:
    """The hashes of the frames that a request names or covers, and of their imported twins."""
    frames = set(request.frames)
    if request.until:
        frames.update(session.scalars(select(Frame.id).where(*request.covers(Frame.camera, Frame.captured_at))))
    return frames | _copies(session, frames)


def preview(store: Store, request: Request) -> dict[str, Any]:
    """What would go, the versions and models that it is in, and the copies that are out of reach."""
    cameras, labelled = Counter[str](), 0
    with store.read() as session:
        frames = _frames_of(session, request)
        for ids in in_batches(frames):
            cameras.update(name or NO_PLANT for name in session.scalars(select(Frame.camera).where(Frame.id.in_(ids))))
            labelled += session.scalar(select(func.count()).where(Annotation.frame_id.in_(ids))) or 0
        in_cases = request.covers(HardCase.camera, HardCase.captured_at) if request.until else [HardCase.id.in_(frames)]
        in_alarms = request.covers(Alarm.camera, Alarm.raised_at) if request.until else [Alarm.frame.in_(frames)]
        cases = session.scalars(select(HardCase.camera).where(*in_cases)).all()
        alarms = session.scalars(select(Alarm.device).where(*in_alarms, Alarm.erased_at.is_(None))).all()
        watchers = select(Assignment.device)
        if request.camera or not request.until:
            watchers = watchers.where(Assignment.camera.in_({request.camera, *cameras, *cases}))
        devices = sorted({*session.scalars(watchers), *alarms})
    return {
        "camera": request.camera,
        "since": request.since and request.since.isoformat(),
        "until": request.until and request.until.isoformat(),
        "frames": sorted(frames),
        "cameras": dict(cameras),
        "labelled": labelled,
        "hard_cases": len(cases),
        "alarms": len(alarms),
        "versions": versions_holding(store, frames),
        "models": _trained_models(store, frames),
        "unreached": [
            *(f"Device {name}: pictures that it has not yet sent" for name in devices),
            *describe_backups(store.workspace),
            COPIES,
            SOURCES,
        ],
    }


def _trained_models(store: Store, frames: set[str]) -> list[dict[str, Any]]:
    """Each with how many of the frames it was trained on.

    With none, it started from or was taught by one that was, or its teacher may have labelled one of them for it.
    """
    trained_on = versions_holding(store, frames, "train")
    with store.read() as session:
        models = session.scalars(select(Model).where(Model.dataset.is_not(None)).order_by(Model.created_at)).all()
        added = select(func.min(Frame.added_at)).where(Frame.split == "train")
        firsts = list(filter(None, (session.scalar(added.where(Frame.id.in_(ids))) for ids in in_batches(frames))))
    listed, weights = [], set[str]()
    for model in models:
        count = trained_on.get(str(model.dataset), 0)
        lineage = Manifest.model_validate_json(store.artifacts.get(model.id)).lineage
        distilled = lineage.teacher and any(first <= model.created_at for first in firsts)
        if count or distilled or not weights.isdisjoint((lineage.warm_start, lineage.teacher)):
            listed.append({"model": model.id, "mlflow_version": model.mlflow_version, "frames": count})
            weights.add(model.weights)
    return listed


def _find_frame(session: Session, text: str) -> str:
    start = text.strip().lower()
    if not re.fullmatch(rf"[0-9a-f]{{{MIN_PREFIX},64}}", start):
        start = _id_of_file(Path(text))
    columns = Frame.id, HardCase.id, Alarm.frame, ErasedFrame.id
    found = session.scalars(union(*(select(id).where(id.startswith(start)) for id in columns)).limit(2)).all()
    if len(found) > 1:
        raise UserError(f"More than one frame's id starts with {text!r}. Give more of it.")
    if not found:
        raise UserError(
            f"The workspace holds no frame {text!r}. Check the id, or give the very file that was imported."
        )
    return str(found[0])


def _id_of_file(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"{str(path)!r} is neither an image file nor at least {MIN_PREFIX} characters of a frame's id.")
    try:
        return hash_bytes(admit_image(read_file(path))[0])
    except UserError as error:
        raise UserError(f"{path}: {error}.") from None


def _copies(session: Session, frames: set[str]) -> set[str]:
    rows = session.execute(select(ImportedPhoto.frame_id, ImportedPhoto.thumbnail))
    others = {row.frame_id: row.thumbnail for row in rows}
    originals = [others.pop(frame) for frame in frames if frame in others]
    for ids in in_batches(frames):
        originals += session.scalars(select(FrameThumbnail.thumbnail).where(FrameThumbnail.frame_id.in_(ids)))
    copies: set[str] = set()
    while True:  # a search gives only the nearest few
        ids = list(others)
        pairs = twin_pairs([*others.values(), *originals], len(ids))
        found = {ids[earlier] for _, earlier in pairs if earlier < len(ids)}
        if not found:
            return copies
        copies |= found
        others = {frame: thumbnail for frame, thumbnail in others.items() if frame not in found}


def _check_camera(store: Store, name: str) -> None:
    if any(camera.name == name for camera in store.workspace.site.cameras):
        return
    with store.read() as session:  # one that was removed from site.yaml
        columns = Frame.camera, HardCase.camera, Alarm.camera, Erasure.camera
        if not any(session.scalar(select(column).where(column == name).limit(1)) for column in columns):
            raise UserError(f"No camera is named {name!r}. `helmetloop cameras list` shows them.")


def _read_time(site: Site, camera: str | None, text: str) -> datetime:
    plants = [one.plant for one in site.cameras if one.name == camera] or site.plants
    zones = [ZoneInfo(site.plants[plant].timezone) for plant in plants] or [ZoneInfo("UTC")]
    readings = [parse_time(text, zone) for zone in zones]
    if (max(readings) - min(readings)).total_seconds() > 60:
        raise UserError(
            f"The plants have different time zones. Add an offset to {text!r}, as in 2026-03-01 14:30+08:00."
        )
    return readings[0]
