"""Keeping the catalog's list of tasks equal to the project's."""

from collections.abc import Mapping

from label_studio_sdk import LabelStudio
from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from pipeline.labeling.client import Json, greatest, task_pages
from pipeline.labeling.project import PROJECT
from pipeline.store.catalog import insert
from pipeline.store.store import Store
from pipeline.store.tables.frames import Frame
from pipeline.store.tables.labeling import LabelTask

LIVE = (LabelTask.project == PROJECT, LabelTask.state != "deleted")
"""The conditions for a row whose task still exists."""


def record_tasks(session: Session, frames: Mapping[int, str | None]) -> None:
    """Note new tasks, given the frame of each by its id."""
    # A server restored from a backup gives out the ids of its lost tasks again.
    fresh = {"state": "waiting", "problem": None, "seen_at": None, "written_at": None}
    statement = insert(session, LabelTask)
    upsert = statement.on_conflict_do_update(
        index_elements=["project", "id"], set_=fresh | {"frame_id": statement.excluded.frame_id}
    )
    if frames:
        session.execute(upsert, [{"project": PROJECT, "id": id, "frame_id": frame} for id, frame in frames.items()])


def reconcile_tasks(store: Store, client: LabelStudio, project: int) -> None:
    """Adopt the tasks of an import that was cut off, and mark those that were deleted. Hold the `PROJECT` lease.

    Ids only grow, so while the highest id and the count agree, nothing has to be listed.
    """
    with store.read() as session:
        expected = tuple(session.execute(select(func.max(LabelTask.id), func.count()).where(*LIVE)).one())
    if greatest(client, project, "id") == expected:
        return
    with store.read() as session:
        known = dict(session.execute(select(LabelTask.id, LabelTask.frame_id).where(*LIVE)).all())
    fields = "data,total_annotations,cancelled_annotations"
    present: set[int] = set()
    unknown: list[Json] = []
    for page in task_pages(client, project, fields):
        present.update(task["id"] for task in page)
        unknown += (task for task in page if task["id"] not in known)
    adopted = _adopt(store, client, unknown, {frame for id, frame in known.items() if id in present})
    with store.write() as session:
        record_tasks(session, adopted)
        if gone := [{"project": PROJECT, "id": id, "state": "deleted"} for id in known.keys() - present]:
            session.execute(update(LabelTask), gone)


def _adopt(store: Store, client: LabelStudio, tasks: list[Json], queued: set[str | None]) -> dict[int, str | None]:
    adopted: dict[int, str | None] = {}
    with store.read() as session:
        for task in tasks:
            frame = session.scalar(select(Frame.id).where(Frame.id == str(task["data"].get("frame"))))
            # The server can finish a killed run's import after the next run has sent the same frames.
            if frame and frame in queued and not (task["total_annotations"] or task["cancelled_annotations"]):
                client.tasks.delete(str(task["id"]))
            else:
                adopted[task["id"]] = frame
                queued.add(frame)
    return adopted
