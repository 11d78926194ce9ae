"""Copying databases that are in use."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import JSON, Connection, Engine, MetaData, Table, Text, cast, column, func, select, table

from pipeline.core.errors import UserError
from pipeline.store.catalog import open_catalog


def is_sqlite(path: Path) -> bool:
    """By its first bytes."""
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def copy_sqlite(source: Path, target: Path) -> None:
    """One state of it, without the bytes of deleted rows. Writers go on meanwhile."""
    try:
        with closing(sqlite3.connect(source, timeout=60)) as connection:
            connection.execute("VACUUM INTO ?", [str(target)])
    except sqlite3.Error as error:
        raise UserError(f"Cannot copy {source} to {target.parent}: {error}.") from None


def dump_catalog(catalog: Engine, target: Path) -> None:
    """Write one state of a catalog as an SQLite file, so that a restore needs no database server."""
    if catalog.dialect.name == "sqlite":
        copy_sqlite(Path(str(catalog.url.database)), target)
        return
    copy = open_catalog(f"sqlite:///{target}")
    copy_catalog(catalog, copy)
    copy.dispose()


def is_empty(catalog: Engine) -> bool:
    """Whether it has no row."""
    with catalog.connect() as connection:
        return not any(connection.scalar(select(1).select_from(each).limit(1)) for each in _tables(connection))


def copy_catalog(source: Engine, target: Engine) -> None:
    """Fill an empty catalog of the same revision, in one transaction."""
    with source.connect() as reader, target.execution_options(writes=True).begin() as writer:
        ours = {each.name: each for each in _tables(reader)}
        for each in _tables(writer):
            if each.name in ours:
                _copy_rows(reader, ours[each.name], writer, each)


def _tables(connection: Connection) -> list[Table]:
    schema = MetaData()
    schema.reflect(connection)
    return [each for each in schema.sorted_tables if each.name != "alembic_version"]


def _copy_rows(reader: Connection, source: Table, writer: Connection, target: Table) -> None:
    # JSON goes as text: parsed, its `null` and SQL's NULL would both be None.
    read = (cast(each, Text).label(each.name) if isinstance(each.type, JSON) else each for each in source.columns)
    written = (column(each.name, None if isinstance(each.type, JSON) else each.type) for each in target.columns)
    statement = table(target.name, *written).insert()
    for rows in reader.execute(select(*read).execution_options(yield_per=500)).mappings().partitions():
        writer.execute(statement, [dict(row) for row in rows])
    if writer.dialect.name == "postgresql" and (counter := target.autoincrement_column) is not None:
        writer.execute(select(func.setval(func.pg_get_serial_sequence(target.name, counter.name), func.max(counter))))
