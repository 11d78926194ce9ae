"""A simulated annotator, who knows the truth and submits it through Label Studio's API."""

from collections.abc import Callable
from secrets import token_hex
from typing import Any

import httpx

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.settings.services import Endpoint
from pipeline.labeling.annotators import add_annotator
from pipeline.labeling.client import explained, http_client, task_pages, where
from pipeline.labeling.project import open_project
from pipeline.labeling.regions import to_regions
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.frames import Frame

UNTOUCHED = [where(column, "equal", "Number", 0) for column in ("total_annotations", "cancelled_annotations")]


def annotate(store: Store, server: Endpoint, truth: Callable[[dict[str, Any]], Detections]) -> int:
    """Submit `truth(task's data)` for every task that nobody has labelled or skipped, and return how many.

    It works under a login of its own, so the author of its labels starts with `simulated-annotator`.
    """
    submitted = 0
    with explained(server), lease(store, "simulated-annotator", wait=True), http_client(server) as browser:
        client, project = open_project(store, server)
        _log_in(browser, server, f"simulated-annotator-{project}@localhost", store)
        for tasks in task_pages(client, project, "data", UNTOUCHED):
            with store.read() as session:
                results = {
                    task["id"]: to_regions(truth(task["data"]), frame.width, frame.height)
                    for task in tasks
                    if (frame := session.get(Frame, str(task["data"].get("frame"))))
                }
            if results:
                _submit(browser, project, results)
            submitted += len(results)
    return submitted


def _submit(browser: httpx.Client, project: int, results: dict[int, list[dict[str, Any]]]) -> None:
    # Annotations can only be posted one by one, at dozens of queries each. Predictions can be posted in bulk, and
    # one action turns them into annotations. No annotator is shown these: the project shows another version.
    version = f"simulated-{token_hex(4)}"
    predictions = [{"task": task, "result": result, "model_version": version} for task, result in results.items()]
    _post(browser, f"/api/projects/{project}/import/predictions", json=predictions)
    action = {"selectedItems": {"all": False, "included": list(results)}, "model_version": version}
    _post(browser, f"/api/dm/actions?id=predictions_to_annotations&project={project}", json=action)


def _log_in(browser: httpx.Client, server: Endpoint, login: str, store: Store) -> None:
    """The first run makes the login, and keeps its password for later ones."""
    password = store.workspace.secrets.ensure(f"{login}-password", lambda: add_annotator(server, login)["password"])
    browser.get("/user/login/").raise_for_status()
    form = {"email": login, "password": password}
    if not browser.post("/user/login/", data=form, headers=_csrf(browser)).is_redirect:
        raise UserError(f"Label Studio refuses the login of {login}. Use a new workspace for a simulation.")


def _post(browser: httpx.Client, path: str, json: object) -> None:
    browser.post(path, json=json, headers=_csrf(browser)).raise_for_status()


def _csrf(browser: httpx.Client) -> dict[str, str]:
    return {"X-CSRFToken": browser.cookies["csrftoken"], "Referer": str(browser.base_url)}
