"""The workspace's two projects in Label Studio."""

from datetime import datetime
from secrets import token_hex

from label_studio_sdk import LabelStudio
from sqlalchemy import delete

from pipeline.core.settings.services import Endpoint
from pipeline.labeling.client import Json, call, connect, explained
from pipeline.labeling.interface import GUIDE, REVIEW_GUIDE, label_config
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.labeling import PROJECT, REVIEW, LabelProject, LabelTask

TITLES = {PROJECT: "Helmets", REVIEW: "Review"}
GUIDES = {PROJECT: GUIDE, REVIEW: REVIEW_GUIDE}
PRE_DRAWN = "pre-drawn"
"""A project shows the predictions of one `model_version` only, so every model's boxes go under this one."""
NEW_PROJECT = {
    "description": "Frames from the plants' cameras. helmetloop adds the tasks and collects the labels.",
    "model_version": PRE_DRAWN,
    "show_collab_predictions": True,
    "enable_empty_annotation": True,
    "show_skip_button": True,
}


def open_project(store: Store, server: Endpoint, name: str = PROJECT) -> tuple[LabelStudio, int]:
    """A client and the project's id. The project is made if it is missing, and follows the classes in `params.yaml`.

    If the project was deleted, or this is another server, the old tasks are forgotten and their labels kept.
    """
    with explained(server), lease(store, f"{PROJECT}-project", wait=True):
        client, known = connect(server), _record_classes(store, name)
        wanted = {"label_config": label_config(known.classes), "expert_instruction": GUIDES[name]}
        project = _find(client, known) or call(
            client, "POST", "api/projects/", json={"title": known.title, **NEW_PROJECT, **wanted}
        )
        if any(project[setting] != value for setting, value in wanted.items()):
            call(client, "PATCH", f"api/projects/{project['id']}/", json=wanted)
        if _identity(project) != (known.remote_id, known.remote_created_at):
            with store.write() as session:
                session.execute(delete(LabelTask).where(LabelTask.project == name))
                row = session.get_one(LabelProject, name)
                (row.remote_id, row.remote_created_at), row.synced_to = _identity(project), None
        return client, project["id"]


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


def _find(client: LabelStudio, known: LabelProject) -> Json | None:
    def search(**condition: object) -> list[Json]:
        fields = "id,title,created_at,label_config,expert_instruction"
        return list(call(client, "GET", "api/projects/", params={"include": fields, **condition})["results"])

    for project in search(ids=known.remote_id) if known.remote_id else ():
        if _identity(project) == (known.remote_id, known.remote_created_at):
            return project
    return next((project for project in search(title=known.title) if project["title"] == known.title), None)


def _identity(project: Json) -> tuple[int, datetime]:
    return project["id"], datetime.fromisoformat(project["created_at"])
