"""Bringing labelled photos from outside into the catalog."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import insert, select, update
from sqlalchemy.orm import Session

from pipeline.core.detections import UNSURE, Detections
from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes, printable
from pipeline.core.images import admit_image
from pipeline.core.progress import Progress
from pipeline.core.splits import Split
from pipeline.datasets.camera_twins import camera_twins
from pipeline.datasets.formats.archive import unpacked
from pipeline.datasets.formats.folder import split_named
from pipeline.datasets.formats.photos import Photo, check_photos, same_boxes
from pipeline.datasets.formats.read import read_entries
from pipeline.datasets.formats.source import NothingUsableError, Report
from pipeline.datasets.glance import Glance
from pipeline.datasets.placement import Placement, place
from pipeline.store.catalog import in_batches
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.datasets import ImportedPhoto
from pipeline.store.tables.erasures import ErasedFrame
from pipeline.store.tables.frames import Annotation, Frame

AUTHOR_PREFIX = "import:"
IMPORT_LEASE = "import"
SCRATCH_FOLDER = "unpacked"


@dataclass
class Imported:
    """What an import changed."""

    report: Report
    images: int = 0
    """Frames that had no labels before."""
    boxes: Counter[str] = field(default_factory=Counter)
    """On those frames, by class."""
    updated: int = 0
    """Frames whose labels from an earlier import were replaced."""
    unchanged: int = 0

    def to_json(self) -> dict[str, Any]:
        """The result of `data import --json`."""
        report = self.report
        return {
            "images": self.images,
            "boxes": dict(self.boxes),
            "ignored": dict(report.ignored),
            "problems": report.problems,
            "updated": self.updated,
            "unchanged": self.unchanged,
            "unlabelled": report.unlabelled,
            "repaired": {how: report.repaired[how] for how in ("clipped", "ordered", "dropped")},
            "notes": report.notes(),
        }


def import_photos(store: Store, path: Path, progress: Progress | None = None) -> Imported:
    """Import a folder, a zip or a label file. The catalog takes all of it in one transaction, or none."""
    params = store.workspace.params
    scratch = store.workspace.state / SCRATCH_FOLDER

    def keep(content: bytes, glance: Glance) -> str:
        jpeg = content if glance.plain else admit_image(content)[0]
        if erased and hash_bytes(jpeg) in erased:
            raise UserError("it was erased by `data forget`, and is not stored again")
        return store.frames.put(jpeg)

    # One at a time, or twins in two imports would not see each other. An erasure takes its turn too.
    with lease(store, IMPORT_LEASE, wait=True, seconds=15), unpacked(path, scratch) as source:
        with store.read() as session:
            erased = set(session.scalars(select(ErasedFrame.id)))
        entries, report = read_entries(source)
        labelled = check_photos([entry for entry in entries if entry.boxes], params, report, keep, progress)
        if not labelled:
            raise NothingUsableError(path, report)
        unlabelled = check_photos([entry for entry in entries if not entry.boxes], params, report, keep, progress)
        photos = {photo.frame: photo for photo in (*unlabelled, *labelled)}
        report.unlabelled = len(photos) - len(labelled)
        result = Imported(report, boxes=Counter(dict.fromkeys(params.classes, 0)))
        _record(store, photos, printable(path.resolve().name), _split_of_part(path), result)
    return result


def _split_of_part(path: Path) -> Split | None:
    """`set/val` is a source's own split when `set/train` lies beside it. A lone folder named `test` is not."""
    path = path.resolve()
    split = split_named(path.stem)
    return split if split and {split_named(other.stem) for other in path.parent.iterdir()} - {split, None} else None


def _record(store: Store, photos: dict[str, Photo], source: str, split: Split | None, result: Imported) -> None:
    with store.read() as session:
        looks = ImportedPhoto.name, ImportedPhoto.thumbnail, ImportedPhoto.colours
        columns = Frame.id, *looks, Frame.split, Frame.group, ImportedPhoto.twin
        rows = session.execute(select(*columns).join_from(ImportedPhoto, Frame).order_by(Frame.id)).all()
        stored = {
            frame for ids in in_batches(photos) for frame in session.scalars(select(Frame.id).where(Frame.id.in_(ids)))
        }
    known = [Placement(*row) for row in rows]
    new = [photo.placement(result.report) for photo in photos.values() if photo.frame not in stored]
    for photo in new:
        photo.name, photo.split = printable(f"{source}/{photo.name}"), photo.split or split
    counted = [photo for photo in (*known, *new) if not photo.twin]
    _place(store, known, new)
    names = {photo.frame: photo.name for photo in (*known, *new)}
    with store.write() as session:
        if new:
            session.execute(insert(Frame), [_frame_row(placed, photos[placed.frame], source) for placed in new])
            session.execute(
                insert(ImportedPhoto),
                [{"frame_id": p.frame, "name": p.name, "thumbnail": p.thumbnail, "colours": p.colours} for p in new],
            )
        for photo in counted:
            if photo.twin:
                session.execute(update(ImportedPhoto), [{"frame_id": photo.frame, "twin": photo.twin}])
                twin = names.get(photo.twin, f"camera frame {photo.twin[:12]}")
                cause = f"a twin of {twin} in another split; left out of evaluation"
                result.report.problems.append(f"{names[photo.frame]}: {cause}")
        _label(session, photos, f"{AUTHOR_PREFIX}{source}", result)


def _place(store: Store, known: list[Placement], new: list[Placement]) -> None:
    """A camera's frame never gives way: its copy joins its split, or is left out."""
    twins = camera_twins(store, new)
    for photo in new:
        photo.split = photo.split or next(iter(twins.get(photo.frame, ())), None)
    place(known, new)
    for photo in new:
        elsewhere = (frame for split, frame in twins.get(photo.frame, {}).items() if split != photo.split)
        photo.twin = next(elsewhere, photo.twin)


def _frame_row(placed: Placement, photo: Photo, source: str) -> dict[str, object]:
    size = {"width": photo.glance.width, "height": photo.glance.height}
    origin = {"origin": "import", "reason": f"Imported from {source}"}
    return {"id": photo.frame, "group": placed.group, "split": placed.split, **size, **origin}


def _label(session: Session, photos: dict[str, Photo], author: str, result: Imported) -> None:
    for ids in in_batches(photos):
        earlier = {row.frame_id: row for row in session.scalars(select(Annotation).where(Annotation.frame_id.in_(ids)))}
        for photo in map(photos.__getitem__, ids):
            if photo.truth is None:
                continue
            if row := earlier.get(photo.frame):
                _relabel(row, photo, photo.truth, author, result)
                continue
            boxes = photo.truth.to_rows()
            session.add(Annotation(frame_id=photo.frame, boxes=boxes, covers=list(photo.covers), author=author))
            result.images += 1
            result.boxes.update(photo.truth.labels.tolist())
        session.flush()


def _relabel(row: Annotation, photo: Photo, truth: Detections, author: str, result: Imported) -> None:
    """A later import replaces an earlier one's boxes, but only of the classes that it covers."""
    replaced = {*photo.covers, *([UNSURE] if set(row.covers) <= set(photo.covers) or len(truth.named(UNSURE)) else [])}
    boxes = truth.to_rows() + [box for box in row.boxes if box["label"] not in replaced]
    covers = list(dict.fromkeys([*row.covers, *photo.covers]))
    agrees = same_boxes(Detections.from_rows(boxes), Detections.from_rows(row.boxes))
    if row.author.startswith(AUTHOR_PREFIX) and not (agrees and covers == row.covers):
        row.boxes, row.covers, row.author, row.updated_at = boxes, covers, author, now()
        result.updated += 1
        return
    result.unchanged += 1
    if not agrees:
        result.report.problem(photo.file, "an annotator labelled it differently; the annotator's labels are kept")
