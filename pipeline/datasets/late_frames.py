"""Camera frames that repeat an earlier import, as when a drill reads a recording whose stills were imported."""

from contextlib import suppress

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from pipeline.core.detections import Detections, Floats, box_iou
from pipeline.core.errors import UserError
from pipeline.datasets.glance import glance_at
from pipeline.datasets.placement import SPLIT_ORDER
from pipeline.datasets.twins import twin_pairs
from pipeline.store.store import Store
from pipeline.store.tables.datasets import ImportedPhoto, VersionedFrame
from pipeline.store.tables.frames import Annotation, Frame

SAME_HEAD_IOU = 0.5


def part_late_twins(store: Store) -> None:
    """Compare the camera frames that no version holds yet with the imports. Of twins, the later split's is left out.

    They must share a labelled head too, since a fixed camera's frames look alike with or without a distant worker.
    """
    imported = select(ImportedPhoto.frame_id, ImportedPhoto.thumbnail).where(ImportedPhoto.twin.is_(None))
    late = select(Frame.id, Annotation.boxes).join(Annotation).where(Frame.origin != "import")
    late = late.where(Frame.standing.is_distinct_from("withheld"), Frame.id.not_in(select(VersionedFrame.frame_id)))
    with store.read() as session:
        if not session.scalar(imported.limit(1)):
            return
        frames = [frame for frame, boxes in session.execute(late) if boxes]
        thumbnails = dict(session.execute(imported).all()) if frames else {}
    photos = len(thumbnails)
    for frame in frames:
        with suppress(UserError):  # packing names a lost picture
            thumbnails[frame] = glance_at(store.frames.get(frame)).thumbnail
    ids = list(thumbnails)
    for later, earlier in twin_pairs(list(thumbnails.values()), photos):
        if earlier < photos:
            with store.write() as session:
                _part(session, session.get_one(Frame, ids[later]), session.get_one(Frame, ids[earlier]))


def _part(session: Session, frame: Frame, photo: Frame) -> None:
    ours, theirs = _places(session, frame), _places(session, photo)
    mirrored = abs(theirs[:, [2, 1, 0, 3]] - (1, 0, 1, 0))
    if frame.split == photo.split or not any((box_iou(ours, one) >= SAME_HEAD_IOU).any() for one in (theirs, mirrored)):
        return
    if SPLIT_ORDER.index(photo.split) < SPLIT_ORDER.index(frame.split):
        frame.standing = "withheld"
    else:
        session.execute(update(ImportedPhoto), [{"frame_id": photo.id, "twin": frame.id}])


def _places(session: Session, frame: Frame) -> Floats:
    """Its labelled boxes, from 0 to 1."""
    label = session.get(Annotation, frame.id)
    return Detections.from_rows(label.boxes if label else []).boxes / ((frame.width, frame.height) * 2)
