"""Deleting the pictures that nobody needs any more."""

from datetime import timedelta

from sqlalchemy import func, select

from pipeline.datasets.importing import IMPORT_LEASE
from pipeline.datasets.removal import delete_rows
from pipeline.datasets.repository import repository_lock
from pipeline.labeling.project import used_projects
from pipeline.labeling.withdraw import withdraw
from pipeline.services.addresses import endpoint
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.datasets import VersionedFrame
from pipeline.store.tables.frames import UNLABELLED, Frame
from pipeline.store.tables.models import Model

SPARE_AGE = timedelta(days=1)
"""A JPEG is stored before its row. One that has had none for this long never will."""


def expire_frames(store: Store) -> tuple[int, list[str]]:
    """Delete the unlabelled frames that are past `storage.keep_unlabelled_days` and in no version.

    Label Studio is synced first, so a label that waits there saves its frame. While it is down, nothing expires.
    Returns how many went, and the files that a team's own Label Studio keeps in its media folder.
    """
    frames, left_on_disk = _due(store), []
    if frames and used_projects(store):
        withdrawal = withdraw(store, endpoint(store.workspace, "label-studio"), frames)
        frames, left_on_disk = withdrawal.frames, withdrawal.left_on_disk
    with lease(store, IMPORT_LEASE, wait=True), repository_lock(store.workspace):
        frames &= _due(store)  # an import may have labelled one meanwhile
        delete_rows(store, frames)
        for frame in frames:
            store.frames.delete(frame)
    return len(frames), left_on_disk


def sweep_spares(store: Store) -> int:
    """Delete the JPEGs that a failed import or a killed run left without a row, and return how many.

    Another catalog may know a file that is older than this one, or that lies only in the bucket, so those stay.
    """
    with lease(store, IMPORT_LEASE, wait=True):
        with store.read() as session:
            started = session.scalar(select(func.min(Model.created_at))) or now()
            known = set(session.scalars(select(Frame.id)))
        files = store.frames.in_folder()
        spares = [frame for frame in files.keys() - known if started < files[frame] < now() - SPARE_AGE]
        for frame in spares:
            store.frames.delete(frame)
    return len(spares)


def _due(store: Store) -> set[str]:
    days = store.workspace.site.storage.keep_unlabelled_days
    if days is None:
        return set()
    query = select(Frame.id).where(
        Frame.added_at < now() - timedelta(days=days),
        UNLABELLED,
        Frame.id.not_in(select(VersionedFrame.frame_id)),
    )
    with store.read() as session:
        return set(session.scalars(query))
