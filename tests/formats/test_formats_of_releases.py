"""What each release stored opens whole. `make.py` writes the archives, which never change afterwards."""

import json
import sqlite3
import tarfile
from contextlib import closing
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import SimpleNamespace

import pytest
from sqlalchemy import select

from pipeline.app.backup.restoring import restore
from pipeline.app.overview import overview
from pipeline.core.workspace import Workspace
from pipeline.datasets.history import version_records
from pipeline.datasets.manifest import split_manifest
from pipeline.datasets.versions import labelled_records, load_samples
from pipeline.edge.client import HubClient
from pipeline.edge.state import DeviceFolder
from pipeline.edge.updates import Updates
from pipeline.evaluation.verdict import Verdict
from pipeline.inference.detector import Detector
from pipeline.inference.selftest import run_self_test
from pipeline.mining.harvest import Harvest
from pipeline.models.weights import open_model
from pipeline.release.candidates import describe_model
from pipeline.release.rollback import rollback
from pipeline.store import tables
from pipeline.store.store import Store
from pipeline.store.tables.base import Base
from pipeline.store.tables.models import Model
from pipeline.training.export import Deployed
from tests.support.photos import BOX, encoded, photo
from tests.support.releases import Hub

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


def rows(catalog, columns=None):
    """By table: its columns, and its rows as stored."""
    with closing(sqlite3.connect(catalog)) as connection:
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'alembic_version'")
        found = {}
        for name, wanted in (columns or {name: "*" for (name,) in names}).items():
            cursor = connection.execute(f"SELECT {wanted} FROM {name}")
            found[name] = ", ".join(f'"{column[0]}"' for column in cursor.description), set(cursor)
        return found


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda archive: archive.name)
def old(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(request.param) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    workspace = Workspace(folder / "workspace")
    before = rows(catalog := workspace.state / "catalog.db")
    store = Store(workspace)
    after = rows(catalog, {name: columns for name, (columns, _) in before.items()})
    facts = json.loads((folder / "facts.json").read_bytes())
    return SimpleNamespace(folder=folder, root=workspace.root, store=store, before=before, after=after, **facts)


def test_every_row_of_every_table_survives_the_migrations(old):
    assert all(stored for _, stored in old.before.values())
    assert old.after == old.before
    for module in iter_modules(tables.__path__):
        import_module(f"{tables.__name__}.{module.name}")
    with old.store.read() as session:
        for name, (_, stored) in old.before.items():
            assert len(session.execute(select(Base.metadata.tables[name])).all()) == len(stored)
    state = overview(old.store)
    assert (state["labelled"], state["fleets"]["default"]["champion"]) == (old.frames, old.model)


def test_the_dataset_version_has_all_its_frames_and_labels(old):
    version, samples = load_samples(old.root / "data")
    assert version == old.dataset
    assert {sample.location.read() for sample in samples} == {encoded(photo(seed)) for seed in range(6)}
    assert all(sample.truth.boxes.round().tolist() == [BOX] for sample in samples)
    assert len([*version_records(old.store, version)]) == 6
    assert split_manifest(labelled_records(old.store, with_twins=False))[0] == version


def test_the_bundle_and_its_weights_compute_what_they_did(old):
    bundle = old.store.bundle(old.model)
    Detector(bundle, 1).self_test()
    with old.store.read() as session:
        weights = old.store.artifacts.path(session.get(Model, old.model).weights)
    then, today = bundle.manifest.self_test, run_self_test(Deployed(open_model(weights)).run)
    assert len({row[0] for row in then.scores}) > 5
    for stored, computed in zip([*then.scores, *then.boxes], [*today.scores, *today.boxes], strict=True):
        assert computed == pytest.approx(stored, rel=1e-3, abs=1e-3)


def test_the_verdict_keeps_its_id_and_every_figure(old):
    folder = old.root / "reports" / "gate" / "default"
    stored, verdict = json.loads((folder / "verdict.json").read_bytes()), Verdict.read(folder)

    def holds(whole, part):
        if isinstance(part, dict):
            return all(holds(whole[key], value) for key, value in part.items())
        return all(map(holds, whole, part)) and len(whole) == len(part) if isinstance(part, list) else whole == part

    assert verdict.id == old.verdict and holds(verdict.model_dump(mode="json"), stored)
    [shown] = describe_model(old.store, old.model)["verdicts"]
    assert Path(shown["report"]).read_bytes() == (folder / "report.html").read_bytes()


def test_the_harvest_goes_on_where_it_was(old):
    run = Harvest(old.store)
    report = run.read("gate")
    assert (report["state"], report["examined"]) == ("ok", 0)


def test_the_backup_restores(old):
    if not (old.folder / "backups").exists():
        assert "retrains" not in old.before  # the release is from before backups
        return
    assert restore(old.folder / "backups", old.folder / "restored")["champions"] == {"default": old.model}
    assert load_samples(old.folder / "restored" / "data")[0] == old.dataset


def test_the_device_runs_its_model_and_follows_the_hub(old):
    folder, hub = DeviceFolder(old.folder / "device"), Hub(old.store)
    state = folder.read()
    assert folder.load(state.current, 1).bundle.id == old.model
    earlier = rollback(old.store, "ann")["restored"]["default"]
    hub.start()
    try:
        Updates(folder, state.identity, HubClient(hub.url, state.identity.credential)).check({old.model})
    finally:
        hub.stop()
    assert folder.read().current == earlier
