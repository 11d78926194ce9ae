"""Taking frames back out of Label Studio, before they expire or are erased."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import InstrumentedAttribute

from pipeline.core.settings.services import Endpoint
from pipeline.labeling.client import BATCH, batches, explained
from pipeline.labeling.images import delete_uploads
from pipeline.labeling.project import open_project, used_projects
from pipeline.labeling.sync import sync_project
from pipeline.labeling.tasks import remove_tasks
from pipeline.store.catalog import insert
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.frames import UNWANTED, Annotation, Frame
from pipeline.store.tables.labeling import PROJECT, LabelTask, WithdrawnFrame


@dataclass(frozen=True)
class Withdrawal:
    """What `withdraw` did."""

    frames: set[str]
    """Those that Label Studio no longer shows, or never did."""
    tasks: int
    left_on_disk: list[str]
    """Uploads that a team's own server no longer serves, in its media folder. Its API cannot delete the files."""


def withdraw(store: Store, server: Endpoint, frame_ids: Collection[str], *, force: bool = False) -> Withdrawal:
    """Sync, then delete these frames' tasks and uploaded images. They are never queued again.

    Without `force`, a frame that has a label by now, or gets one meanwhile, is left alone. Call this before deleting
    the frames' rows. If no frame was ever queued, the server is not contacted.
    """
    removed, files = 0, []
    with explained(server), lease(store, PROJECT, wait=True):
        projects = {name: open_project(store, server, name) for name in used_projects(store) if frame_ids}
        for name, (client, project) in projects.items():
            sync_project(store, client, project, name)
        frames = set(frame_ids) if force else set(frame_ids) - _found_in(store, Annotation.frame_id, frame_ids)
        for name, (client, project) in projects.items():
            tasks = _tasks_of(store, name, frames)
            left = remove_tasks(store, client, project, name, tasks, force=force)
            frames -= {tasks[id] for id in left}
            removed += len(tasks) - len(left)
        for client, project in projects.values():
            files += delete_uploads(client, project, frames)
        if rows := [{"frame_id": id} for id in _found_in(store, Frame.id, frames)]:
            with store.write() as session:
                session.execute(insert(session, WithdrawnFrame).on_conflict_do_nothing(), rows)
    return Withdrawal(frames, removed, files)


def withdraw_unwanted(store: Store, server: Endpoint) -> int:
    """Take back the waiting tasks of frames that the harvest has evicted or withheld, and return how many."""
    unwanted = select(Frame.id).join(LabelTask).where(Frame.standing.in_(UNWANTED), LabelTask.state == "waiting")
    with store.read() as session:
        frames = session.scalars(unwanted).all()
    return withdraw(store, server, frames).tasks if frames else 0


def _found_in(store: Store, column: InstrumentedAttribute[str], frames: Collection[str]) -> set[str]:
    with store.read() as session:
        queries = (select(column).where(column.in_(ids)) for ids in batches(list(frames), BATCH))
        return {id for query in queries for id in session.scalars(query)}


def _tasks_of(store: Store, name: str, frames: Collection[str]) -> dict[int, str]:
    in_project = select(LabelTask.id, LabelTask.frame_id).where(LabelTask.project == name)
    with store.read() as session:
        return {id: str(frame) for id, frame in session.execute(in_project) if frame in frames}
