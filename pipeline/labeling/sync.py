"""Bringing finished labels from Label Studio into the catalog."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from label_studio_sdk import LabelStudio
from sqlalchemy import select
from sqlalchemy.orm import Session

from pipeline.core.detections import UNSURE
from pipeline.core.settings.services import Endpoint
from pipeline.labeling.client import Json, explained, greatest, query_tasks, task_pages, where
from pipeline.labeling.outcomes import Outcome, read_outcome
from pipeline.labeling.project import PROJECT, open_project
from pipeline.labeling.tasks import LIVE, reconcile_tasks
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.frames import Annotation, Frame
from pipeline.store.tables.labeling import LabelProject, LabelTask

OVERLAP = timedelta(minutes=5)
"""A change is stamped before it is committed, so each sync looks this far behind the last one."""
READ_BATCH = 250
"""Their ids go in the request's address, and web servers limit that to about 4,000 characters."""
MAX_PROBLEMS = 50
FIELDS = "data,updated_at,annotations,result,was_cancelled,completed_by"
"""Label Studio applies one list of fields to the tasks and to their annotations."""


def sync_labels(store: Store, server: Endpoint) -> dict[str, Any]:
    """Make the catalog's labels follow the tasks that changed since the last sync.

    Returns how many frames were newly `labelled`, `edited`, `skipped` or had their label `withdrawn` by this
    run, and the `problems` that still stand, each with its `task`.
    """
    changes: Counter[str] = Counter()
    with explained(server), lease(store, PROJECT, wait=True):
        client, project = open_project(store, server)
        # Taken first: whatever changes from here on is newer, so the next sync finds it.
        newest, _ = greatest(client, project, "updated_at")
        reconcile_tasks(store, client, project)
        for tasks in _changed_tasks(store, client, project):
            logins = {user.id: user.email for user in client.users.list()}
            with store.write() as session:
                changes.update(_apply_all(session, tasks, logins))
        with store.write() as session:
            session.get_one(LabelProject, PROJECT).synced_to = newest and datetime.fromisoformat(newest)
    with store.read() as session:
        troubled = select(LabelTask).where(*LIVE, LabelTask.problem.is_not(None)).order_by(LabelTask.id.desc())
        problems = [{"task": row.id, "problem": row.problem} for row in session.scalars(troubled.limit(MAX_PROBLEMS))]
    return {change: changes[change] for change in ("labelled", "edited", "skipped", "withdrawn")} | {
        "problems": problems
    }


def _changed_tasks(store: Store, client: LabelStudio, project: int) -> Iterator[list[Json]]:
    with store.read() as session:
        since = session.get_one(LabelProject, PROJECT).synced_to
        # An invalid task can become valid without changing: its label may have joined the classes.
        ids = set(session.scalars(select(LabelTask.id).where(*LIVE, LabelTask.state == "invalid")))
    recent = [where("updated_at", "greater", "Datetime", f"{since - OVERLAP:%Y-%m-%dT%H:%M:%S.%fZ}")] if since else []
    for page in task_pages(client, project, "updated_at", recent):
        stamps = {task["id"]: datetime.fromisoformat(task["updated_at"]) for task in page}
        with store.read() as session:
            rows = session.execute(select(LabelTask.id, LabelTask.seen_at).where(*LIVE, LabelTask.id.in_(stamps)))
            seen = {row.id: row.seen_at for row in rows}
        ids.update(id for id, seen_at in seen.items() if seen_at != stamps[id])
    ordered = sorted(ids)
    for start in range(0, len(ordered), READ_BATCH):
        selection = {"selectedItems": {"all": False, "included": ordered[start : start + READ_BATCH]}}
        yield query_tasks(client, project, FIELDS, selection, READ_BATCH)[0]


def _apply_all(session: Session, tasks: list[Json], logins: Mapping[Any, Any]) -> list[str]:
    classes = session.get_one(LabelProject, PROJECT).classes
    by_id = {task["id"]: task for task in tasks}
    rows = session.execute(select(LabelTask, Frame).join(Frame).where(*LIVE, LabelTask.id.in_(by_id))).all()
    current = select(Annotation).where(Annotation.frame_id.in_([frame.id for _, frame in rows]))
    labels = {label.frame_id: label for label in session.scalars(current)}
    changes = []
    for row, frame in rows:
        task = by_id[row.id]
        outcome = read_outcome(task["annotations"], frame.width, frame.height, classes)
        author = logins.get(outcome.annotator) or f"user {outcome.annotator}"
        changes.append(_apply(session, row, labels, outcome, _label_values(task, outcome, author)))
        row.state, row.problem = outcome.state, outcome.problem
        row.seen_at = datetime.fromisoformat(task["updated_at"])
    return changes


def _label_values(task: Json, outcome: Outcome, author: str) -> Json | None:
    if outcome.boxes is None:
        return None
    # A class that was added after the task was queued may not have been looked for, unless it was drawn.
    covers = dict.fromkeys([*str(task["data"].get("classes", "")).split(","), *outcome.boxes.labels.tolist()])
    return {"boxes": outcome.boxes.to_rows(), "covers": [c for c in covers if c not in ("", UNSURE)], "author": author}


def _apply(
    session: Session, row: LabelTask, labels: dict[str, Annotation], outcome: Outcome, values: Json | None
) -> str:
    frame = str(row.frame_id)
    label = labels.get(frame)
    if values is None:
        if label is not None and label.updated_at == row.written_at:
            session.delete(labels.pop(frame))
            return "withdrawn"
        return "skipped" if outcome.state == "skipped" != row.state else "unchanged"
    if label is not None and all(getattr(label, column) == value for column, value in values.items()):
        row.written_at = label.updated_at
        return "unchanged"
    row.written_at = now()
    if label is None:
        labels[frame] = Annotation(frame_id=frame, updated_at=row.written_at, **values)
        session.add(labels[frame])
        return "labelled"
    label.boxes, label.covers, label.author = values["boxes"], values["covers"], values["author"]
    label.updated_at = row.written_at
    return "edited"
