"""Talking to Label Studio through its SDK."""

import json
import ssl
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError

from pipeline.core.errors import UserError
from pipeline.core.settings.services import Endpoint

BATCH = 500
"""Tasks in one request."""
READ_BATCH = 250
"""Their ids go in the request's address, and web servers limit that to about 4,000 characters."""
TIMEOUT_SECONDS = 300

Json = dict[str, Any]
Item = TypeVar("Item")


def batches(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    """Consecutive slices, none of them empty: Label Studio takes an empty selection of tasks to mean all."""
    return (items[start : start + size] for start in range(0, len(items), size))


def connect(server: Endpoint) -> LabelStudio:
    """A client, for a legacy token or a personal access token."""
    if not server.token:
        raise UserError(f"Label Studio at {server.url} needs a token. Set LABEL_STUDIO_API_KEY to one.")
    # No retries: the SDK would repeat an import whose reply was lost, and double its tasks.
    return LabelStudio(base_url=server.url, api_key=server.token, max_retries=0, httpx_client=http_client(server))


def http_client(server: Endpoint) -> httpx.Client:
    """A connection to the server that carries no login yet."""
    return httpx.Client(base_url=server.url, timeout=TIMEOUT_SECONDS, trust_env=not server.is_local, verify=_trust())


@cache
def _trust() -> ssl.SSLContext:
    """Loading the certificates takes longer than most requests do."""
    return httpx.create_ssl_context()


def call(client: LabelStudio, method: str, path: str, **request: Any) -> Any:
    """A request's plain JSON, where the SDK lacks a method or spends longer on its models than the server does."""
    reply = client._client_wrapper.httpx_client.request(path, method=method, **request)
    body = reply.json() if reply.headers.get("content-type") == "application/json" else None
    if not reply.is_success:
        raise ApiError(status_code=reply.status_code, body=body)
    return body


@contextmanager
def explained(server: Endpoint) -> Iterator[None]:
    """Turn an outage or a refusal into a `UserError`."""
    it = f"Label Studio at {server.url}"
    try:
        yield
    except httpx.HTTPError as error:
        raise UserError(f"{it} failed ({type(error).__name__}). Run `helmetloop doctor`; nothing is lost.") from None
    except ApiError as error:
        if error.status_code == 401:
            fix = (
                "Run `helmetloop down`, then `helmetloop up`"
                if server.files
                else "Set LABEL_STUDIO_API_KEY to a new one"
            )
            raise UserError(f"{it} refuses the token. {fix}.") from None
        body = error.body if isinstance(error.body, dict) else {}
        cause = str(body.get("validation_errors") or body.get("detail") or "no cause given")[:300]
        raise UserError(f"{it} answered HTTP {error.status_code}: {cause}. See its log, then try again.") from None


def logins(client: LabelStudio) -> dict[int, str]:
    """Everybody's e-mail address, by their id."""
    return {user["id"]: user["email"] for user in call(client, "GET", "api/users/")}


def where(column: str, operator: str, kind: str, value: object) -> Json:
    """One condition on tasks, in the data manager's terms."""
    return {"filter": f"filter:tasks:{column}", "operator": operator, "type": kind, "value": value}


def changed(operator: str, moment: datetime) -> Json:
    """A condition on when a task last changed. The filter takes this one spelling of a time in UTC."""
    return where("updated_at", operator, "Datetime", f"{moment:%Y-%m-%dT%H:%M:%S.%fZ}")


def tasks_by_id(client: LabelStudio, project: int, fields: str, ids: Collection[int]) -> Iterator[list[Json]]:
    """Those of the tasks that still exist, a batch at a time."""
    for batch in batches(sorted(ids), READ_BATCH):
        yield query_tasks(client, project, fields, {"selectedItems": {"all": False, "included": batch}}, len(batch))[0]


def task_pages(client: LabelStudio, project: int, fields: str, conditions: Sequence[Json] = ()) -> Iterator[list[Json]]:
    """The tasks that meet `conditions`, a batch at a time, with their id and the comma-separated `fields`.

    Each request asks for the ids after the last one seen. Numbered pages would shift under an edit and lose tasks.
    """
    last, total = 0, 1
    while total:
        items = [*conditions, where("id", "greater", "Number", last)]
        query = {"filters": {"conjunction": "and", "items": items}}
        tasks, total = query_tasks(client, project, fields, query, BATCH)
        if not tasks:
            return
        yield tasks
        last, total = tasks[-1]["id"], total - len(tasks)


def greatest(client: LabelStudio, project: int, column: str) -> tuple[Any, int]:
    """The greatest value of a column (None without tasks), and the number of tasks."""
    tasks, total = query_tasks(client, project, column, {"ordering": [f"tasks:-{column}"]}, limit=1)
    return (tasks[0][column] if tasks else None), total


def query_tasks(client: LabelStudio, project: int, fields: str, query: Json, limit: int) -> tuple[list[Json], int]:
    """The first tasks that a data manager query finds, by default in order of id, and how many it finds in all."""
    parameters = {
        "project": project,
        "fields": "all" if {"annotations", "predictions"} & set(fields.split(",")) else "task_only",
        "include": f"id,{fields}",
        "query": json.dumps(query, separators=(",", ":")),
        "page_size": limit,
        "resolve_uri": False,
    }
    found = call(client, "GET", "api/tasks/", params=parameters)
    return found["tasks"], found["total"]
