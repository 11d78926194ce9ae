"""Bringing finished labels from Label Studio into the catalog."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain
from typing import Any

from label_studio_sdk import LabelStudio
from sqlalchemy import select

from pipeline.core.settings.services import Endpoint
from pipeline.labeling.client import Json, changed, explained, greatest, logins, task_pages, tasks_by_id, where
from pipeline.labeling.labels import apply_tasks
from pipeline.labeling.project import open_project, used_projects
from pipeline.labeling.tasks import live, reconcile_tasks
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.labeling import PROJECT, LabelProject, LabelTask

OVERLAP = timedelta(minutes=5)
"""A change is stamped before it is committed, so each sync looks this far behind the last one."""
MAX_PROBLEMS = 50
FIELDS = "data,updated_at,annotations,predictions,result,was_cancelled,completed_by,lead_time,model_version"
"""Label Studio applies one list of fields to the tasks and to their annotations."""
TOUCHED = (
    [where("updated_by", "empty", "List", False)],
    [where("updated_by", "empty", "List", True), where("total_annotations", "greater", "Number", 0)],
)
"""Tasks that somebody changed, and those labelled by an import or a removed login. New tasks need no reading."""
CHANGES = ("labelled", "edited", "skipped", "withdrawn", "reviewed")


def sync_labels(store: Store, server: Endpoint) -> dict[str, Any]:
    """Make the catalog's labels follow the tasks that changed since the last sync.

    Returns how many frames this run found newly `labelled`, `edited`, `skipped`, `reviewed` or with their label
    `withdrawn`, and the `problems` that still stand, each with its `task`.
    """
    changes: Counter[str] = Counter()
    with explained(server), lease(store, PROJECT, wait=True):
        for name in used_projects(store):
            changes += sync_project(store, *open_project(store, server, name), name)
    troubled = select(LabelTask).where(LabelTask.state != "deleted", LabelTask.problem.is_not(None))
    with store.read() as session:
        rows = session.scalars(troubled.order_by(LabelTask.state != "invalid", LabelTask.id.desc()).limit(MAX_PROBLEMS))
        problems = [{"task": row.id, "problem": row.problem} for row in rows]
    return {change: changes[change] for change in CHANGES} | {"problems": problems}


def sync_project(store: Store, client: LabelStudio, project: int, name: str) -> Counter[str]:
    """Sync one project, and count its changes by kind. Hold the `PROJECT` lease."""
    changes: Counter[str] = Counter()
    # Taken first: whatever changes from here on is newer, so the next sync finds it.
    newest, _ = greatest(client, project, "updated_at")
    reconcile_tasks(store, client, project, name)
    for tasks in _changed_tasks(store, client, project, name):
        people = logins(client)
        with store.write() as session:
            changes.update(apply_tasks(session, name, tasks, people, store.workspace.site.labeling.seconds_per_box))
    with store.write() as session:
        session.get_one(LabelProject, name).synced_to = newest and datetime.fromisoformat(newest)
    return changes


def _changed_tasks(store: Store, client: LabelStudio, project: int, name: str) -> Iterator[list[Json]]:
    with store.read() as session:
        since = session.get_one(LabelProject, name).synced_to
        # An invalid task can become valid without changing: its label may have joined the classes.
        ids = set(session.scalars(select(LabelTask.id).where(live(name), LabelTask.state == "invalid")))
    recent = [changed("greater", since - OVERLAP)] if since else []
    for page in chain.from_iterable(task_pages(client, project, "updated_at", recent + kind) for kind in TOUCHED):
        stamps = {task["id"]: datetime.fromisoformat(task["updated_at"]) for task in page}
        with store.read() as session:
            rows = session.execute(select(LabelTask.id, LabelTask.seen_at).where(live(name), LabelTask.id.in_(stamps)))
            ids.update(row.id for row in rows if row.seen_at != stamps[row.id])
    return tasks_by_id(client, project, FIELDS, ids)
