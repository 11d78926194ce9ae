"""Freezing the catalog's labels as a dataset version, and reading one back."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from sqlalchemy import select

from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes, write_atomically
from pipeline.core.samples import Sample
from pipeline.core.splits import Split
from pipeline.datasets.manifest import (
    FIELDS,
    MANIFEST_FILE,
    Record,
    dump_manifest,
    parse_manifest,
    to_record,
    to_sample,
)
from pipeline.datasets.repository import DATA_FOLDER, repository_lock, track_and_commit
from pipeline.datasets.shards import INDEX_FILE, locate_frames, pack_frames
from pipeline.store.catalog import insert
from pipeline.store.store import Store
from pipeline.store.tables.datasets import DatasetVersion, ImportedPhoto
from pipeline.store.tables.frames import Annotation, Frame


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


def create_version(store: Store) -> Version:
    """Write the current labels to the workspace's `data` folder, then push and commit it.

    The same labels give the same id. Each step can be repeated, so the next call finishes a killed one.
    """
    data = store.workspace.root / DATA_FOLDER
    with repository_lock(store.workspace):
        records = labelled_records(store, with_twins=False)
        pack_frames(data, (record["frame"] for record in records), store.frames.get)
        manifest = dump_manifest(records)
        write_atomically(data / MANIFEST_FILE, manifest)
        for name in (MANIFEST_FILE, INDEX_FILE):
            for draft in data.glob(f".{name}.*"):  # of a killed run
                draft.unlink()
        digest = store.artifacts.put(manifest)
        commit = track_and_commit(store.workspace, [data], f"Record dataset version {digest[:12]}")
        frames = dict.fromkeys(get_args(Split), 0) | Counter(record["split"] for record in records)
        boxes = dict.fromkeys(store.workspace.params.classes, 0) | count_boxes(records)
        version = Version(digest, commit, frames, boxes)
        with store.write() as session:
            session.execute(insert(session, DatasetVersion).values(vars(version)).on_conflict_do_nothing())
    return version


def load_samples(data_folder: Path) -> tuple[str, list[Sample]]:
    """The id and the samples of the version in a `data` folder, checked against their hashes. Needs no catalog."""
    if not (data_folder / MANIFEST_FILE).is_file():
        fix = "Fetch one with `dvc pull`, or make one with `helmetloop data versions --create`."
        raise UserError(f"{data_folder} holds no dataset version. {fix}")
    manifest = (data_folder / MANIFEST_FILE).read_bytes()
    records, locations = parse_manifest(manifest), locate_frames(data_folder)
    if missing := sum(record["frame"] not in locations for record in records):
        raise UserError(f"{data_folder} lacks {missing} of its version's frames. Run `dvc pull --force`.")
    return hash_bytes(manifest), [to_sample(record, locations[record["frame"]]) for record in records]


def labelled_records(store: Store, *, with_twins: bool) -> list[Record]:
    """The catalog's labelled frames, with or without those that a twin keeps out of evaluation. Never empty."""
    columns = [Frame.id, *(getattr(Frame, name) for name in FIELDS[1:])]
    query = select(Annotation.boxes, Annotation.covers, *columns).join_from(Annotation, Frame).order_by(Frame.id)
    if not with_twins:
        query = query.where(Frame.id.not_in(select(ImportedPhoto.frame_id).where(ImportedPhoto.twin.is_not(None))))
    with store.read() as session:
        rows = session.execute(query.execution_options(yield_per=1000))
        records = [to_record(dict(zip(FIELDS, frame, strict=True)), boxes, covers) for boxes, covers, *frame in rows]
    if not records:
        raise UserError("No frame is labelled yet. Label some in Label Studio, or run `helmetloop data import PATH`.")
    return records


def count_boxes(records: list[Record]) -> Counter[str]:
    """Boxes by class."""
    return Counter(row[0] for record in records for row in record["boxes"])
