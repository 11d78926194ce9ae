"""Keeping the catalog's list of tasks equal to a project's."""

from collections.abc import Collection, Mapping

from label_studio_sdk import LabelStudio
from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session

from pipeline.labeling.client import BATCH, Json, batches, call, changed, greatest, task_pages, tasks_by_id
from pipeline.store.catalog import insert
from pipeline.store.store import Store
from pipeline.store.tables.frames import Frame
from pipeline.store.tables.labeling import LabelProject, LabelTask


def live(name: str) -> ColumnElement[bool]:
    """The condition for a row whose task still exists in that project."""
    return (LabelTask.project == name) & (LabelTask.state != "deleted")


def record_tasks(session: Session, name: str, frames: Mapping[int, str | None]) -> None:
    """Note new tasks, given the frame of each by its id."""
    # A server restored from a backup gives out the ids of its lost tasks again.
    fresh = {"state": "waiting", "problem": None, "seen_at": None, "written_at": None, "doubled_at": None}
    statement = insert(session, LabelTask)
    upsert = statement.on_conflict_do_update(
        index_elements=["project", "id"], set_=fresh | {"frame_id": statement.excluded.frame_id}
    )
    if frames:
        session.execute(upsert, [{"project": name, "id": id, "frame_id": frame} for id, frame in frames.items()])


def reconcile_tasks(store: Store, client: LabelStudio, project: int, name: str) -> None:
    """Adopt the tasks of an import that was cut off, and mark those that were deleted. Hold the `PROJECT` lease.

    Ids only grow, so while the highest id and the count agree, nothing has to be listed.
    """
    with store.read() as session:
        expected = tuple(session.execute(select(func.max(LabelTask.id), func.count()).where(live(name))).one())
    if greatest(client, project, "id") == expected:
        return
    with store.read() as session:
        known = dict(session.execute(select(LabelTask.id, LabelTask.frame_id).where(live(name))).all())
    fields = "data,total_annotations,cancelled_annotations"
    present: set[int] = set()
    unknown: list[Json] = []
    for page in task_pages(client, project, fields):
        present.update(task["id"] for task in page)
        unknown += (task for task in page if task["id"] not in known)
    adopted = _adopt(store, client, unknown, {frame for id, frame in known.items() if id in present})
    with store.write() as session:
        record_tasks(session, name, adopted)
        if gone := [{"project": name, "id": id, "state": "deleted"} for id in known.keys() - present]:
            session.execute(update(LabelTask), gone)


def remove_tasks(
    store: Store, client: LabelStudio, project: int, name: str, ids: Collection[int], *, force: bool = False
) -> set[int]:
    """Delete tasks and their rows. Without `force`, those that changed since the last sync stay, and are returned."""
    with store.read() as session:
        synced_to = session.get_one(LabelProject, name).synced_to
    if synced_to is None and not force:
        return set(ids)
    # The server applies the condition as it deletes, so a label submitted a moment ago is not lost.
    unchanged = [changed("less_or_equal", synced_to)] if synced_to and not force else []
    for batch in batches(list(ids), BATCH):
        chosen = {
            "selectedItems": {"all": False, "included": batch},
            "filters": {"conjunction": "and", "items": unchanged},
        }
        call(client, "POST", "api/dm/actions", params={"id": "delete_tasks", "project": project}, json=chosen)
    left = {task["id"] for page in tasks_by_id(client, project, "updated_at", ids) for task in page}
    with store.write() as session:
        for batch in batches(list(set(ids) - left), BATCH):
            session.execute(delete(LabelTask).where(LabelTask.project == name, LabelTask.id.in_(batch)))
    return left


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
