"""The workspace's two projects in Label Studio."""

from secrets import token_hex
from typing import Any

from label_studio_sdk import LabelStudio
from sqlalchemy import delete

from pipeline.core.settings.services import Endpoint
from pipeline.labeling.client import connect, explained
from pipeline.labeling.interface import GUIDE, REVIEW_GUIDE, label_config
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.labeling import PROJECT, REVIEW, LabelProject, LabelTask

TITLES = {PROJECT: "Helmets", REVIEW: "Review"}
GUIDES = {PROJECT: GUIDE, REVIEW: REVIEW_GUIDE}
PRE_DRAWN = "pre-drawn"
"""A project shows the predictions of one `model_version` only, so every model's boxes go under this one."""


def open_project(store: Store, server: Endpoint, name: str = PROJECT) -> tuple[LabelStudio, int]:
    """A client and the project's id. The project is made if it is missing, and follows the classes in `params.yaml`.

    If the project was deleted, or this is another server, the old tasks are forgotten and their labels kept.
    """
    with explained(server), lease(store, f"{PROJECT}-project", wait=True):
        client, known = connect(server), _record_classes(store, name)
        wanted: dict[str, Any] = {"label_config": label_config(known.classes), "expert_instruction": GUIDES[name]}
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
            with store.write() as session:
                session.execute(delete(LabelTask).where(LabelTask.project == name))
                row = session.get_one(LabelProject, name)
                row.remote_id, row.remote_created_at, row.synced_to = project.id, project.created_at, None
        return client, project.id


def used_projects(store: Store) -> list[str]:
    """The names of the projects that were ever opened, the main one first."""
    with store.read() as session:
        return [name for name in (PROJECT, REVIEW) if session.get(LabelProject, name)]


def _record_classes(store: Store, name: str) -> LabelProject:
    with store.write() as session:
        row = session.get(LabelProject, name)
        if row is None:
            title = f"{TITLES[name]}: {store.workspace.root.name[:30]} ({token_hex(4)})"
            session.add(row := LabelProject(name=name, title=title, classes=[]))
        row.classes = list(dict.fromkeys([*store.workspace.params.classes, *row.classes]))
        return row


def _find(client: LabelStudio, known: LabelProject) -> Any:
    fields = "id,title,created_at,label_config,expert_instruction"
    projects: list[Any] = list(client.projects.list(include=fields, page_size=100))
    same = [p for p in projects if (p.id, p.created_at) == (known.remote_id, known.remote_created_at)]
    return next(iter(same or [p for p in projects if p.title == known.title]), None)
