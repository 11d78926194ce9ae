"""Imported copies of camera frames, such as an export that comes back resized from another tool."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import select

from pipeline.core.errors import UserError
from pipeline.core.splits import Split
from pipeline.datasets.glance import glance_at
from pipeline.datasets.placement import Placement
from pipeline.datasets.twins import twin_pairs
from pipeline.store.catalog import in_batches, insert
from pipeline.store.store import Store
from pipeline.store.tables.datasets import FrameThumbnail
from pipeline.store.tables.erasures import ErasedFrame
from pipeline.store.tables.frames import Frame


def camera_twins(store: Store, photos: Sequence[Placement]) -> dict[str, dict[Split, str]]:
    """For each photo that has twins among the cameras' frames: one of them for each of their splits."""
    if not photos:
        return {}
    _add_thumbnails(store)
    with store.read() as session:
        query = select(Frame.id, Frame.split, FrameThumbnail.thumbnail).join_from(FrameThumbnail, Frame)
        frames = session.execute(query.order_by(Frame.id)).all()
    if not frames:
        return {}
    twins: dict[str, dict[Split, str]] = defaultdict(dict)
    thumbnails = [frame.thumbnail for frame in frames] + [photo.thumbnail for photo in photos]
    for later, earlier in twin_pairs(thumbnails, len(frames)):
        if earlier < len(frames):
            twins[photos[later - len(frames)].frame][frames[earlier].split] = frames[earlier].id
    return dict(twins)


def _add_thumbnails(store: Store) -> None:
    """Made when an import first needs them, so that a site without imports keeps none."""
    lacking = select(Frame.id).where(
        Frame.origin != "import",
        Frame.id.not_in(select(FrameThumbnail.frame_id)),
        Frame.id.not_in(select(ErasedFrame.id)),
    )
    with store.read() as session:
        frames = session.scalars(lacking).all()
    for ids in in_batches(frames):
        rows = []
        for frame in ids:
            with suppress(UserError):  # a frame whose picture is lost is in no new version
                rows.append({"frame_id": frame, "thumbnail": glance_at(store.frames.get(frame)).thumbnail})
        if rows:
            with store.write() as session:
                session.execute(insert(session, FrameThumbnail), rows)
