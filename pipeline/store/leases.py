"""One holder at a time for a job, with no cleanup needed after a kill."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.exc import SQLAlchemyError

from pipeline.store.catalog import insert
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.models import Lease


@contextmanager
def lease(store: Store, name: str, *, wait: bool = False, seconds: float = 30) -> Iterator[bool]:
    """Yield whether the lease was won; with `wait`, only once it is.

    A thread renews it while the block runs, so a killed holder's lease lapses within `seconds`. A rival gives up
    only on seeing a renewal, so a killed run never turns the next one away.
    """
    holder, term, finished = uuid.uuid4().hex, timedelta(seconds=seconds), threading.Event()
    mine = (Lease.name == name, Lease.holder == holder)

    def claim() -> bool:
        with store.write() as session:
            session.execute(delete(Lease).where(Lease.name == name, Lease.expires_at < now()))
            row = {"name": name, "holder": holder, "expires_at": now() + term}
            session.execute(insert(session, Lease).values(row).on_conflict_do_nothing())
            return session.scalar(select(Lease.name).where(*mine)) is not None

    def renew() -> None:
        while not finished.wait(seconds / 4):
            with suppress(SQLAlchemyError), store.write() as session:  # the next try is still within the term
                session.execute(update(Lease).where(*mine).values(expires_at=now() + term))

    def expiry() -> datetime | None:
        with store.read() as session:
            return session.scalar(select(Lease.expires_at).where(Lease.name == name))

    first_seen = None
    while not claim():
        seen = expiry()
        if first_seen is None:
            first_seen = seen
        renewed = seen is not None and seen != first_seen
        if renewed and not wait:
            yield False
            return
        finished.wait(0.5)
    threading.Thread(target=renew, daemon=True).start()
    try:
        yield True
    finally:
        finished.set()
        with store.write() as session:
            session.execute(delete(Lease).where(*mine))
