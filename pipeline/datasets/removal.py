"""Taking frames out of the catalog and the blobs."""

from collections.abc import Collection

from sqlalchemy import delete

from pipeline.store.catalog import in_batches
from pipeline.store.store import Store
from pipeline.store.tables.datasets import FrameThumbnail, ImportedPhoto, VersionedFrame
from pipeline.store.tables.frames import Annotation, Frame


def delete_pictures(store: Store, frames: Collection[str]) -> None:
    """Delete these frames' JPEGs and thumbnails."""
    for ids in in_batches(frames):
        with store.write() as session:
            for table in (ImportedPhoto, FrameThumbnail):
                session.execute(delete(table).where(table.frame_id.in_(ids)))
    for frame in frames:
        store.frames.delete(frame)


def delete_rows(store: Store, frames: Collection[str]) -> None:
    """Delete these frames and their labels from the catalog, once Label Studio has no task for them."""
    for ids in in_batches(frames):
        with store.write() as session:
            for table in (Annotation, ImportedPhoto, VersionedFrame):
                session.execute(delete(table).where(table.frame_id.in_(ids)))
            session.execute(delete(Frame).where(Frame.id.in_(ids)))
