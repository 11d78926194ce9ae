"""Opening the catalog database."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event, inspect, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from pipeline.core.errors import UserError
from pipeline.store.tables.base import Base

MIGRATIONS = Path(__file__).with_name("migrations")
REVISION = max(file.name[:4] for file in MIGRATIONS.glob("versions/[0-9]*.py"))
"""Revisions are numbered by their files, so an up-to-date catalog opens without importing Alembic."""


def open_catalog(url: str) -> Engine:
    """Connect, and bring the schema up to date. Callers take turns."""
    try:
        engine = create_engine(url)
        if engine.dialect.name == "sqlite":
            event.listen(engine, "connect", _configure_sqlite)
            event.listen(engine, "begin", _begin_sqlite)
        with engine.connect() as connection:
            revision = _revision(connection)
    except (SQLAlchemyError, ImportError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise UserError(f"Cannot open the catalog: {cause}. Check `services.catalog` in site.yaml.") from None
    if revision > REVISION:
        raise UserError(f"The catalog has revision {revision}, from a later release; upgrade helmetloop to open it.")
    if revision < REVISION:
        with engine.execution_options(writes=True).begin() as connection:
            upgrade(connection)
    return engine


def upgrade(connection: Connection) -> None:
    """Apply the migrations that the catalog lacks, in the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


def insert(session: Session, table: type[Base]) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that offers `on_conflict_do_nothing` and `on_conflict_do_update` on either database."""
    return sqlite.insert(table) if session.get_bind().dialect.name == "sqlite" else postgresql.insert(table)


def scrub(engine: Engine) -> None:
    """Rewrite SQLite's files, which otherwise keep the bytes of deleted rows. A database server is left to itself."""
    if engine.dialect.name != "sqlite":
        return
    with closing(sqlite3.connect(str(engine.url.database), timeout=60, isolation_level=None)) as connection:
        try:
            connection.execute("VACUUM")
            busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        except sqlite3.OperationalError as error:
            raise UserError(f"it could not be rewritten ({error}).") from None
    if busy:
        raise UserError("another program is reading it. Close that program.")


def in_batches(ids: Iterable[str]) -> Iterator[list[str]]:
    """Ids in lists that are short enough for an `IN` clause."""
    remaining = iter(ids)
    while batch := list(islice(remaining, 5000)):
        yield batch


def _revision(connection: Connection) -> str:
    if not inspect(connection).has_table("alembic_version"):
        return ""
    return str(connection.scalar(text("SELECT version_num FROM alembic_version")) or "")


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None
    for pragma in ("busy_timeout=60000", "journal_mode=WAL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # A transaction that reads and then writes fails at once if another wrote meanwhile, so writers queue up front.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")
