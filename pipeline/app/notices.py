"""Telling a webhook of each concern, once."""

import html
import json
import os
import uuid
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import select, update

from pipeline.app.concerns import CONCERNS, Concern
from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes
from pipeline.core.workspace import Workspace
from pipeline.edge.outlets import Webhook
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.upkeep import Notice

WEBHOOK_SECRET = "HELMETLOOP_NOTICE_WEBHOOK"
UNKNOWN = "*"
"""The subject of the notice that a concern could not be checked."""
MAX_NOTICES, MAX_LINES = 1000, 10
FIRST_RETRY, LAST_RETRY = 30, 900


def webhook_url(workspace: Workspace) -> str | None:
    """From the environment or the workspace's secrets."""
    return os.environ.get(WEBHOOK_SECRET) or workspace.secrets.get(WEBHOOK_SECRET) or None


def set_webhook(workspace: Workspace, url: str) -> None:
    """Keep an address, once it has accepted a greeting."""
    greeting = Notice(id=uuid.uuid4().hex, kind="test", subject="", text="Notices will arrive here.")
    try:
        _post(url, [greeting])
    except UserError as error:
        raise UserError(f"The webhook was not kept: {error}") from None
    workspace.secrets.update({WEBHOOK_SECRET: url})


def send_notices(store: Store) -> None:
    """Bring the notices up to date and post those that are due, a message for each kind."""
    if not (url := webhook_url(store.workspace)):
        return
    with lease(store, "notices") as won:
        for kind, concern in CONCERNS.items() if won else ():
            _refresh(store, kind, concern)
            _deliver(store, url, kind)


def list_notices(store: Store) -> list[dict[str, Any]]:
    """Those whose cause lasts: `kind`, `subject`, `text`, `due_at`, `sent_at`, and the last `error` in sending."""
    columns = Notice.kind, Notice.subject, Notice.text, Notice.due_at, Notice.sent_at, Notice.error
    with store.read() as session:
        return [dict(row) for row in session.execute(select(*columns).order_by(Notice.due_at)).mappings()]


def _refresh(store: Store, kind: str, concern: Concern) -> None:
    try:
        found = concern.find(store)
    except UserError as error:
        found = {UNKNOWN: f"No {kind} can be checked: {error}"}
    with store.write() as session:
        rows = {row.subject: row for row in session.scalars(select(Notice).where(Notice.kind == kind))}
        for subject in rows.keys() - found.keys() if UNKNOWN not in found else ():
            session.delete(rows[subject])
        for subject, text in found.items():
            if subject not in rows:
                rows[subject] = Notice(kind=kind, subject=subject, id=uuid.uuid4().hex, due_at=now() + concern.patience)
                session.add(rows[subject])
            rows[subject].text = " ".join(text.split())


def _deliver(store: Store, url: str, kind: str) -> None:
    due = select(Notice).where(Notice.kind == kind, Notice.sent_at.is_(None), Notice.due_at <= now())
    with store.read() as session:
        notices = session.scalars(due.order_by(Notice.subject).limit(MAX_NOTICES)).all()
    if not notices:
        return
    outcome: dict[str, Any]
    try:
        _post(url, notices)
        outcome = {"sent_at": now(), "error": None}
    except UserError as error:
        failures = max(notice.failures for notice in notices)
        wait = timedelta(seconds=min(FIRST_RETRY * 2**failures, LAST_RETRY))
        outcome = {"failures": failures + 1, "error": str(error), "due_at": now() + wait}
    with store.write() as session:
        session.execute(update(Notice).where(Notice.id.in_([notice.id for notice in notices])).values(outcome))


def _post(url: str, notices: Sequence[Notice]) -> None:
    try:
        webhook = Webhook(url)
    except UserError:
        raise UserError(
            "write it as https://[USER:PASSWORD@]HOST/PATH, with any `#` or `/` in a login as %XX."
        ) from None
    lines = [notice.text for notice in notices[:MAX_LINES]]
    if len(notices) > MAX_LINES:
        lines.append(f"And {len(notices) - MAX_LINES} more. `helmetloop notices list` has them all.")
    # Chat servers read <...> as a link or a call to everybody, and @name as a call to someone.
    text = html.escape("\n".join(lines), quote=False).replace("@", "@\N{WORD JOINER}")
    listed = [{key: getattr(notice, key) for key in ("id", "kind", "subject", "text")} for notice in notices]
    key = hash_bytes("".join(notice.id for notice in notices).encode())
    webhook.send(key, json.dumps({"text": f"helmetloop: {text}", "notices": listed}).encode())
