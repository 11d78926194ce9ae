"""The hub's round. It is no flow, because it must go on when Prefect or a worker is what has failed."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from pipeline.app.backup.journal import write_journals
from pipeline.app.notices import send_notices
from pipeline.core.errors import UserError
from pipeline.mining.tallies import tally_labels
from pipeline.store.store import Store

log = logging.getLogger("helmetloop")

ROUND_SECONDS = 30
JOBS = (send_notices, write_journals, tally_labels)


def start_upkeep(store: Store) -> None:
    """Repeat each job until the process ends. Each has a thread, so a backup disk that hangs stops no notice."""
    for job in JOBS:
        threading.Thread(target=_repeat, args=[job, store], name=job.__name__, daemon=True).start()


def _repeat(job: Callable[[Store], object], store: Store) -> None:
    while True:
        with suppress(UserError):  # a half-made edit must not stop the notices
            store = store.with_fresh_settings()
        try:
            job(store)
        except Exception:
            log.exception("%s failed, and is tried again in %d s", job.__name__, ROUND_SECONDS)
        time.sleep(ROUND_SECONDS)
