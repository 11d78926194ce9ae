"""Freezing the catalog's labels as a dataset version, and reading one back."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from sqlalchemy import select

from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes
from pipeline.core.progress import Progress
from pipeline.core.samples import Sample
from pipeline.core.splits import Split
from pipeline.datasets.late_frames import part_late_twins
from pipeline.datasets.manifest import (
    FIELDS,
    Record,
    read_manifest,
    split_manifest,
    to_record,
    to_sample,
    write_manifest,
)
from pipeline.datasets.repository import DATA_FOLDER, repository_lock, track_and_commit
from pipeline.datasets.shards import locate_frames, pack_frames, read_erased
from pipeline.store.catalog import insert
from pipeline.store.store import Store
from pipeline.store.tables.datasets import DatasetVersion, ImportedPhoto, VersionedFrame
from pipeline.store.tables.erasures import ErasedFrame
from pipeline.store.tables.frames import Annotation, Frame

log = logging.getLogger("helmetloop")

COMMIT_SUBJECT = "Record dataset version "
"""With the start of an id. A clone has no catalog, so this is how it finds a version."""
NO_PLANT = "(imported)"
NO_LABELS = "No frame is labelled yet. Label some in Label Studio, or run `helmetloop data import PATH`."


@dataclass(frozen=True)
class Version:
    """A dataset version that is pushed and committed."""

    id: str
    commit: str
    """Holds this version, with `params.yaml` and `dvc.yaml` as they are now."""
    frames: dict[str, int]
    """By split."""
    boxes: dict[str, int]
    """By class."""


def create_version(store: Store, progress: Progress | None = None, *, allow_empty: bool = False) -> Version:
    """Write the current labels to the workspace's `data` folder, then push and commit it.

    The same labels give the same id. Each step can be repeated, so the next call finishes a killed one.
    """
    data = store.workspace.root / DATA_FOLDER
    splits: dict[str, str] = {}
    plants = Counter[str]()
    boxes = Counter(dict.fromkeys(store.workspace.params.classes, 0))

    def counted(record: Record) -> Record:
        splits[record["frame"]] = record["split"]
        plants[record["plant"] or NO_PLANT] += 1
        boxes.update([row[0] for row in record["boxes"]])
        return record

    with repository_lock(store.workspace):
        part_late_twins(store)
        digest, parts = split_manifest(map(counted, labelled_records(store, with_twins=False)))
        if not splits and not allow_empty:
            raise UserError(NO_LABELS)
        _pack(store, data, splits, progress)
        write_manifest(data, digest, parts)
        for draft in data.glob(".*.json.*"):  # of a killed run
            draft.unlink()
        names = {hash_bytes(part): part for part in parts}
        for name, part in names.items():
            if not store.artifacts.has(name):
                store.artifacts.put(part)
        commit = track_and_commit(store.workspace, [data], COMMIT_SUBJECT + digest[:12])
        version = Version(digest, commit, dict.fromkeys(get_args(Split), 0) | Counter(splits.values()), dict(boxes))
        with store.write() as session:
            row = vars(version) | {"plants": plants, "parts": list(names)}
            session.execute(insert(session, DatasetVersion).values(row).on_conflict_do_nothing())
    return version


def load_samples(data_folder: Path) -> tuple[str, list[Sample]]:
    """The id and the samples of the version in a `data` folder, checked against their hashes. Needs no catalog."""
    version, records = read_manifest(data_folder)
    locations, erased = locate_frames(data_folder), read_erased(data_folder)
    kept = [record for record in records if record["frame"] not in erased]
    if missing := sum(record["frame"] not in locations for record in kept):
        raise UserError(f"{data_folder} lacks {missing} of its version's frames. Run `dvc pull --force`.")
    if len(kept) < len(records):
        log.warning("%d of the %d frames of version %.12s were erased", len(records) - len(kept), len(records), version)
    return version, [to_sample(record, locations[record["frame"]]) for record in kept]


def labelled_records(store: Store, *, with_twins: bool) -> Iterator[Record]:
    """The labelled frames, the latest label last, with or without those that a twin keeps out of evaluation."""
    columns = [Frame.id, *(getattr(Frame, name) for name in FIELDS[1:])]
    query = (
        select(Annotation.boxes, Annotation.covers, Frame.origin, *columns)
        .join_from(Annotation, Frame)
        .where(Frame.standing.is_distinct_from("withheld"), Frame.id.not_in(select(ErasedFrame.id)))
        .order_by(Annotation.updated_at, Frame.id)
    )
    if not with_twins:
        query = query.where(Frame.id.not_in(select(ImportedPhoto.frame_id).where(ImportedPhoto.twin.is_not(None))))
    with store.read() as session:
        for boxes, covers, origin, *frame in session.connection().execute(query.execution_options(yield_per=1000)):
            yield to_record(dict(zip(FIELDS, frame, strict=True)), boxes, covers, drill=origin == "drill")


def count_boxes(records: Iterable[Record]) -> Counter[str]:
    """Boxes by class."""
    return Counter(row[0] for record in records for row in record["boxes"])


def _pack(store: Store, data: Path, frames: Iterable[str], progress: Progress | None) -> None:
    """The folder holds the frames of every version so far. After an erasure, an old one takes its frames from there."""
    with store.read() as session:
        earlier = set(session.scalars(select(VersionedFrame.frame_id)))
        erased = set(session.scalars(select(ErasedFrame.id)))
    new = [frame for frame in frames if frame not in earlier]
    if new:
        with store.write() as session:
            session.connection().execute(insert(session, VersionedFrame), [{"frame_id": frame} for frame in new])
    pack_frames(data, [*sorted(earlier - erased), *new], store.frames.get_each, erased, progress)
