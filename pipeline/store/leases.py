"""One holder at a time for a job, with no cleanup needed after a kill."""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timedelta

from filelock import FileLock, Timeout
from sqlalchemy import delete, or_, select, update
from sqlalchemy.exc import SQLAlchemyError

from pipeline.store.catalog import insert
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.models import Lease


@contextmanager
def lease(store: Store, name: str, *, wait: bool = False, seconds: float = 30) -> Iterator[bool]:
    """Yield whether the lease was won; with `wait`, only once it is.

    Within a workspace folder a file lock decides, which a kill frees at once and an outage of the catalog never does.
    Between folders a row decides, which lapses within `seconds` of a kill.
    """
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(store.workspace.state / "leases" / name, blocking=wait))
        except Timeout:
            won = False
        else:
            won = held.enter_context(_row(store, name, wait, timedelta(seconds=seconds)))
        yield won


def expiry(store: Store, name: str) -> datetime | None:
    """When a lease would lapse. It moves on for as long as the holder lives."""
    with store.read() as session:
        return session.scalar(select(Lease.expires_at).where(Lease.name == name))


@contextmanager
def _row(store: Store, name: str, wait: bool, term: timedelta) -> Iterator[bool]:
    """A rival gives up only on seeing a renewal, so a killed run never turns the next one away."""
    folder, finished = store.workspace.state.stat(), threading.Event()
    holder = f"{socket.gethostname()}:{folder.st_dev}:{folder.st_ino}"
    mine = (Lease.name == name, Lease.holder == holder)

    def claim() -> bool:
        with store.write() as session:
            stale = or_(Lease.holder == holder, Lease.expires_at < now())
            session.execute(delete(Lease).where(Lease.name == name, stale))
            row = {"name": name, "holder": holder, "expires_at": now() + term}
            session.execute(insert(session, Lease).values(row).on_conflict_do_nothing())
            return session.scalar(select(Lease.name).where(*mine)) is not None

    def renew() -> None:
        while not finished.wait(term.total_seconds() / 4):
            with suppress(SQLAlchemyError), store.write(alone=False) as session:  # the next try is within the term
                session.execute(update(Lease).where(*mine).values(expires_at=now() + term))

    first_seen = None
    while not claim():
        seen = expiry(store, name)
        first_seen = first_seen or seen
        if seen not in (None, first_seen) and not wait:
            yield False
            return
        finished.wait(0.5)
    threading.Thread(target=renew, daemon=True).start()
    try:
        yield True
    finally:
        finished.set()
        with suppress(SQLAlchemyError), store.write(alone=False) as session:  # or it lapses
            session.execute(delete(Lease).where(*mine))
