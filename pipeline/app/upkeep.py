"""The hub's round. It is no flow, because it must go on when Prefect or a worker is what has failed."""

import logging
import threading
import time
from contextlib import suppress

from pipeline.app.backup.journal import write_journals
from pipeline.app.notices import send_notices
from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.mining.tallies import tally_labels
from pipeline.store.store import Store

log = logging.getLogger("helmetloop")

ROUND_SECONDS = 30
JOBS = (send_notices, write_journals, tally_labels)


def start_upkeep(store: Store) -> None:
    """Do the round until the process ends."""
    threading.Thread(target=_keep_up, args=[store.workspace], name="upkeep", daemon=True).start()


def _keep_up(workspace: Workspace) -> None:
    while True:
        with suppress(UserError):  # a half-made edit of site.yaml must not stop the notices
            if (edited := Workspace(workspace.root)).site:
                workspace = edited
        for job in JOBS:
            try:
                store = Store(workspace)
                try:
                    job(store)
                finally:
                    store.engine.dispose()
            except Exception:
                log.exception("%s failed, and is tried again in %d s", job.__name__, ROUND_SECONDS)
        time.sleep(ROUND_SECONDS)
