"""The workspace's project in Label Studio."""

from secrets import token_hex
from typing import Any

from label_studio_sdk import LabelStudio
from sqlalchemy import delete

from pipeline.core.settings.services import Endpoint
from pipeline.labeling.client import connect, explained
from pipeline.labeling.interface import GUIDE, TASK_LIST, label_config
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.labeling import LabelProject, LabelTask

PROJECT = "labelling"
"""The project's name in the catalog, and the lease of the jobs that change its tasks."""
PRE_DRAWN = "pre-drawn"
"""A project shows the predictions of one `model_version` only, so every model's boxes go under this one."""


def open_project(store: Store, server: Endpoint) -> tuple[LabelStudio, int]:
    """A client and the project's id. The project is made if it is missing, and follows the classes in `params.yaml`.

    If the project was deleted, or this is another server, the old tasks are forgotten and their labels kept.
    """
    with explained(server), lease(store, f"{PROJECT}-project", wait=True):
        client, known = connect(server), _record_classes(store)
        wanted: dict[str, Any] = {"label_config": label_config(known.classes), "expert_instruction": GUIDE}
        project: Any = _find(client, known) or client.projects.create(
            title=known.title,
            description="Frames from the plants' cameras. helmetloop adds the tasks and collects the labels.",
            model_version=PRE_DRAWN,
            show_collab_predictions=True,
            enable_empty_annotation=True,
            show_skip_button=True,
            **wanted,
        )
        if any(getattr(project, setting) != value for setting, value in wanted.items()):
            client.projects.update(project.id, **wanted)
        if (project.id, project.created_at) != (known.remote_id, known.remote_created_at):
            if not client.views.list(project=project.id):
                client.views.create(project=project.id, data=TASK_LIST)
            with store.write() as session:
                session.execute(delete(LabelTask).where(LabelTask.project == PROJECT))
                row = session.get_one(LabelProject, PROJECT)
                row.remote_id, row.remote_created_at, row.synced_to = project.id, project.created_at, None
        return client, project.id


def _record_classes(store: Store) -> LabelProject:
    with store.write() as session:
        row = session.get(LabelProject, PROJECT)
        if row is None:
            title = f"Helmets: {store.workspace.root.name[:30]} ({token_hex(4)})"
            session.add(row := LabelProject(name=PROJECT, title=title, classes=[]))
        row.classes = list(dict.fromkeys([*store.workspace.params.classes, *row.classes]))
        return row


def _find(client: LabelStudio, known: LabelProject) -> Any:
    fields = "id,title,created_at,label_config,expert_instruction"
    projects: list[Any] = list(client.projects.list(include=fields, page_size=100))
    same = [p for p in projects if (p.id, p.created_at) == (known.remote_id, known.remote_created_at)]
    return next(iter(same or [p for p in projects if p.title == known.title]), None)
