"""Frames that nobody has labelled, for a teacher to label. None is, or looks like, a val or test frame."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import select

from pipeline.core.errors import UserError
from pipeline.core.files import canonical_json
from pipeline.core.samples import Location, Sample
from pipeline.core.settings.params import Params
from pipeline.datasets.formats.folder import Folder
from pipeline.datasets.formats.photos import check_photos
from pipeline.datasets.formats.source import Entry, Report
from pipeline.datasets.glance import glance_at
from pipeline.datasets.manifest import FIELDS, to_record, to_sample
from pipeline.datasets.placement import Placement, place
from pipeline.store.store import Store
from pipeline.store.tables.datasets import DatasetVersion
from pipeline.store.tables.erasures import ErasedFrame
from pipeline.store.tables.frames import Annotation, Frame

log = logging.getLogger("helmetloop")


def read_unlabelled(path: Path, labelled: Sequence[Sample], params: Params) -> tuple[list[Sample], list[str]]:
    """The images under a folder as train frames, and what was left out. Label files there are not read."""
    if not path.is_dir() or not (folder := Folder(path.resolve())).images:
        raise UserError(f"{path} is not a folder with images. Give one, or leave out --unlabelled.")
    report = Report(folder.root)
    photos = check_photos([Entry(image=image) for image in folder.images], params, report)
    held_out = [_placement(sample) for sample in labelled if sample.split != "train"]
    placements, barred = [photo.placement(report) for photo in photos], {known.group for known in held_out}
    place(held_out, placements)
    frames = []
    for photo, placed in zip(photos, placements, strict=True):
        if placed.group in barred:
            report.problem(photo.file, "a twin of a val or test photo; left out")
            continue
        record = dict.fromkeys(FIELDS) | {"frame": photo.frame, "split": "train", "group": placed.group}
        record |= {"width": photo.glance.width, "height": photo.glance.height, "probability": 1.0}
        frames.append(to_sample(to_record(record, [], []), Location(photo.file)))
    return frames, report.problems


def _placement(sample: Sample) -> Placement:
    assert sample.location
    glance = glance_at(sample.location.read())
    return Placement(sample.frame, str(sample.location.path), glance.thumbnail, None, sample.split, sample.group)


def list_unlabelled(store: Store, dataset: str, limit: int) -> bytes:
    """The newest unlabelled frames of train hours, as of a dataset version, for `load_unlabelled`.

    The list points at the store's own files. A copy in DVC would outlive their retention period.
    """
    with store.read() as session:
        query = select(Frame.id, *(getattr(Frame, name) for name in FIELDS[1:])).where(
            Frame.split == "train",
            Frame.added_at <= session.get_one(DatasetVersion, dataset).created_at,
            Frame.standing.is_distinct_from("withheld"),
            Frame.id.not_in(select(Annotation.frame_id)),
            Frame.id.not_in(select(ErasedFrame.id)),
        )
        rows = session.execute(query.order_by(Frame.added_at.desc(), Frame.id).limit(limit)).all()
    records = (to_record(dict(zip(FIELDS, row, strict=True)), [], []) for row in rows)
    return canonical_json([one | {"file": str(store.frames.path(one["frame"]).resolve())} for one in records])


def load_unlabelled(listing: Path) -> list[Sample]:
    """Those frames of a list that still exist."""
    records = json.loads(listing.read_bytes()) if listing.exists() else []
    frames = [to_sample(record, Location(file)) for record in records if (file := Path(record["file"])).exists()]
    if len(frames) < len(records):
        log.warning("%d of %d unlabelled frames are no longer here", len(records) - len(frames), len(records))
    return frames
