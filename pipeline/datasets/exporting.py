"""The catalog's labelled frames, as a folder for other tools."""

from pathlib import Path
from typing import Any

from sqlalchemy import select

from pipeline.core.errors import UserError
from pipeline.core.progress import Progress
from pipeline.datasets.formats.write import WRITERS, image_path
from pipeline.datasets.manifest import to_sample
from pipeline.datasets.versions import NO_LABELS, count_boxes, labelled_records
from pipeline.store.store import Store
from pipeline.store.tables.datasets import ImportedPhoto
from pipeline.store.tables.frames import Frame


def export_frames(store: Store, folder: Path, format_name: str, progress: Progress | None = None) -> dict[str, Any]:
    """Write every labelled frame into a new or empty folder.

    Returns `images`, `boxes` by class, and `partial`: the frames that were not labelled for every class.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Give a new one, so that no file is overwritten or stale.")
    records = list(labelled_records(store, with_twins=True))
    if not records:
        raise UserError(NO_LABELS)
    with store.read() as session:
        query = select(ImportedPhoto.frame_id, Frame.split).join(Frame, Frame.id == ImportedPhoto.twin)
        beside_twin = {row.frame_id: row.split for row in session.execute(query)}
    samples = []
    for record, jpeg in zip(records, store.frames.get_each([record["frame"] for record in records]), strict=True):
        # Other tools cannot leave a frame out of evaluation, so it goes beside its twin.
        sample = to_sample(record | {"split": beside_twin.get(record["frame"], record["split"])}, None)
        (path := folder / image_path(sample)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(jpeg)
        samples.append(sample)
        if progress:
            progress(len(samples), len(records))
    classes, boxes = store.workspace.params.classes, count_boxes(records)
    WRITERS[format_name](samples, [*classes, *sorted(boxes.keys() - set(classes))], folder)
    partial = sum(not set(classes) <= set(sample.covers) for sample in samples)
    return {"images": len(samples), "boxes": dict(boxes), "partial": partial}
