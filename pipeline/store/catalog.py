"""Opening the catalog database."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL, ColumnElement, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import InstrumentedAttribute, Session

from pipeline.core.errors import Outage, UserError
from pipeline.core.workspace import Workspace
from pipeline.store.tables.base import Base

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

MIGRATIONS = Path(__file__).with_name("migrations")
REVISION = max(file.name[:4] for file in MIGRATIONS.glob("versions/[0-9]*.py"))
"""Revisions are numbered by their files, so an up-to-date catalog opens without importing Alembic."""

WRITERS_LOCK = 0x68656C6D
"""The key of PostgreSQL's advisory lock, at which writers queue as they do in SQLite."""
# A link that drops in the middle of a transaction must hang neither this side nor the writers that queue behind it.
POSTGRESQL_OPTIONS = {
    "connect_timeout": "10",
    "keepalives_idle": "20",
    "keepalives_interval": "5",
    "tcp_user_timeout": "60000",
    "options": "-c tcp_keepalives_idle=20 -c tcp_keepalives_interval=5 -c tcp_keepalives_count=6",
}


def catalog_url(workspace: Workspace) -> URL:
    """Where the catalog is, with its password."""
    url = make_url(workspace.site.services.catalog or URL.create("sqlite", database=f"{workspace.state}/catalog.db"))
    if url.get_backend_name() == "sqlite":
        return url
    driver = "postgresql+psycopg" if url.drivername in ("postgres", "postgresql") else url.drivername
    return url.set(driver, password=workspace.secrets.login("PGPASSWORD"))


def open_catalog(url: URL | str) -> Engine:
    """Connect, and bring the schema up to date. Callers take turns."""
    try:
        engine = _engine(make_url(url))
        with engine.connect() as connection:
            revision = _revision(connection)
    except (SQLAlchemyError, ImportError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise Outage(f"Cannot open the catalog: {cause}. Check `services.catalog` in site.yaml.") from None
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


def insert(session: Session, table: type[Base]) -> "sqlite.Insert | postgresql.Insert":
    """An INSERT that offers `on_conflict_do_nothing` and `on_conflict_do_update` on either database."""
    dialect = import_module(f"sqlalchemy.dialects.{session.get_bind().dialect.name}")  # the other takes long to load
    statement: sqlite.Insert | postgresql.Insert = dialect.insert(table)
    return statement


def starts_with(ids: InstrumentedAttribute[str], start: str) -> ColumnElement[bool]:
    """For hexadecimal ids. Neither database uses an index for a LIKE alone, but both do for a range."""
    return ids.between(start, f"{start}g") & ids.startswith(start, autoescape=True)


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


def _engine(url: URL) -> Engine:
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url)
        event.listen(engine, "connect", _configure_sqlite)
        event.listen(engine, "begin", _begin_sqlite)
    else:
        engine = create_engine(url.set(query=POSTGRESQL_OPTIONS | dict(url.query)), pool_pre_ping=True)
        event.listen(engine, "begin", _begin_postgresql)
    return engine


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


def _begin_postgresql(connection: Connection) -> None:
    options = connection.get_execution_options()
    if not options.get("writes"):
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    elif options.get("alone", True):
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({WRITERS_LOCK})")
