"""What the code expects of a catalog, on a real PostgreSQL server."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pkgutil import iter_modules

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select

from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.store import tables
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.base import Base, now
from pipeline.store.tables.models import Lease
from tests.support.postgres import PASSWORD, postgres_server


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as server:
        yield server


def machine(folder, catalog, password=PASSWORD):
    folder.mkdir()
    (folder / "site.yaml").write_text(json.dumps({"services": {"catalog": catalog}}))
    Workspace(folder).secrets.update({"PGPASSWORD": password})
    return Store(Workspace(folder))


@pytest.fixture
def stores(postgres, tmp_path):
    """Two machines that open a new catalog at once."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(machine, [tmp_path / "a", tmp_path / "b"], [postgres.new_database()] * 2))


def test_the_migrations_build_the_schema_that_the_code_expects(stores):
    for module in iter_modules(tables.__path__):
        import_module(f"{tables.__name__}.{module.name}")
    with stores[0].engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_writers_take_turns_and_a_reader_sees_one_state(stores):
    count = select(func.count(Lease.name))

    def add_next(store):
        with store.write() as session:
            number = session.scalar(count)
            time.sleep(0.02)
            session.add(Lease(name=str(number), holder="test", expires_at=now()))

    with stores[0].read() as early, ThreadPoolExecutor() as pool:
        assert early.scalar(count) == 0
        list(pool.map(add_next, stores * 3))
        assert early.scalar(count) == 0
    with stores[0].read() as late:
        assert late.scalar(count) == 6


def test_a_lease_holds_between_machines_and_across_a_crash_of_the_server(stores, postgres):
    with lease(stores[0], "job", seconds=2) as first:
        with lease(stores[1], "job") as second:
            assert (first, second) == (True, False)
        postgres.kill()
        postgres.start()
        with lease(stores[0], "job") as third:
            assert not third
    with lease(stores[1], "job") as fourth:
        assert fourth


def test_a_password_is_kept_out_of_site_yaml_and_of_errors(postgres, tmp_path):
    url = postgres.new_database()
    cases = [
        (url, "password authentication failed"),
        (url.replace("@", ":hunter@2/@"), "set PGPASSWORD"),
        (f"{url}?password=hunter2", "set PGPASSWORD"),
        ("postgresql://db:port/name", "write an address"),
        ("mysql://root:hunter2@127.0.0.1/name", "write an address"),
    ]
    for number, (catalog, cause) in enumerate(cases):
        with pytest.raises(UserError, match=cause) as refusal:
            machine(tmp_path / str(number), catalog, "hunter2")
        assert "hunter" not in str(refusal.value)
