"""A simulated annotator, who knows the truth and submits it through Label Studio's API."""

from collections.abc import Callable
from secrets import token_hex
from typing import Any
from urllib.parse import urlsplit

import httpx
from label_studio_sdk import LabelStudio

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.settings.services import Endpoint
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
        _log_in(browser, client, f"simulated-annotator-{project}@localhost", store)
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


def _log_in(browser: httpx.Client, owner: LabelStudio, email: str, store: Store) -> None:
    """Join by the invitation link, as a person would, unless an earlier run did."""
    form = {"email": email, "password": store.workspace.secrets.ensure("simulated-annotator-password")}
    page = "/user/login/"
    if email not in (user.email for user in owner.users.list()):
        invitation = browser.get("/api/invite", headers=owner.get_auth_headers()).raise_for_status().json()
        page = f"/user/signup/?{urlsplit(invitation['invite_url']).query}"
    browser.cookies.clear()
    browser.get(page).raise_for_status()
    if not browser.post(page, data=form, headers=_csrf(browser)).is_redirect:
        raise UserError(f"Label Studio refuses the login of {email}. Use a new workspace for a simulation.")


def _post(browser: httpx.Client, path: str, json: object) -> None:
    browser.post(path, json=json, headers=_csrf(browser)).raise_for_status()


def _csrf(browser: httpx.Client) -> dict[str, str]:
    return {"X-CSRFToken": browser.cookies["csrftoken"], "Referer": str(browser.base_url)}
