import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from importlib import import_module
from pkgutil import iter_modules

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from pipeline.core.errors import UserError
from pipeline.inference.bundle import Bundle
from pipeline.inference.starter import STARTER_BUNDLE
from pipeline.store import tables
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.base import Base, now
from pipeline.store.tables.models import Fleet, Lease


def test_the_migrations_build_the_schema_that_the_code_expects(store):
    for module in iter_modules(tables.__path__):
        import_module(f"{tables.__name__}.{module.name}")
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_catalog_from_a_later_release_is_refused(store):
    with closing(sqlite3.connect(store.workspace.state / "catalog.db")) as catalog, catalog:
        catalog.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(UserError, match="upgrade helmetloop"):
        Store(store.workspace)


def test_a_new_fleet_has_the_starter_as_its_unproven_champion(workspace):
    with ThreadPoolExecutor() as pool:
        store, *_ = pool.map(Store, [workspace] * 3)
    with store.read() as session:
        fleet = session.get(Fleet, "default")
    assert (fleet.champion, fleet.proven) == (Bundle.open(STARTER_BUNDLE).id, False)


def test_a_damaged_blob_is_caught(store):
    digest = store.frames.put(b"a frame")
    store.frames.path(digest).write_bytes(b"a frane")
    with pytest.raises(UserError, match="damaged"):
        store.frames.get(digest)


def test_a_damaged_local_copy_of_a_bundle_is_made_again(store):
    model = store.champion("default")
    folder = store.bundle(model).folder
    shutil.copy(folder / "manifest.json", folder / "model.onnx")
    assert store.bundle(model).id == model


def test_a_live_holder_keeps_its_lease_past_its_term(store):
    with lease(store, "job", seconds=2) as first:
        time.sleep(2.2)
        with lease(store, "job") as second:
            assert (first, second) == (True, False)
    with lease(store, "job") as third:
        assert third


def test_a_killed_holder_does_not_turn_the_next_run_away(store):
    with store.write() as session:
        session.add(Lease(name="job", holder="killed", expires_at=now() + timedelta(seconds=0.7)))
    with lease(store, "job") as won:
        assert won
