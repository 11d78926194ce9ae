"""Store a small workspace and a device with some release's code, for later releases to open. All data is made up.

    python tests/formats/make.py tests/formats/NAME.tar.xz

To use an earlier commit's code, unpack it with `git archive` and put that folder on PYTHONPATH.
"""

import json
import lzma
import os
import shutil
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules
from unittest.mock import patch

import numpy as np
import safetensors.numpy
from sqlalchemy import select

from pipeline.app import layout, stages
from pipeline.app.retrain_inputs import record_inputs
from pipeline.app.workspaces import create_workspace
from pipeline.cameras.inventory import Entry, add_cameras
from pipeline.core.files import hash_file
from pipeline.core.messages import Token
from pipeline.core.workspace import Workspace
from pipeline.datasets.importing import import_photos
from pipeline.edge.client import HubClient, enrol
from pipeline.edge.state import DeviceFolder
from pipeline.edge.updates import Updates
from pipeline.evaluation.verdict import Verdict
from pipeline.inference.bundle import Bundle, Lineage
from pipeline.inference.selftest import run_self_test
from pipeline.inference.starter import STARTER_WEIGHTS
from pipeline.mining.harvest import Harvest
from pipeline.models.weights import open_model, save_weights
from pipeline.release.candidates import record_verdicts
from pipeline.release.decisions import approve
from pipeline.store import tables
from pipeline.store.store import Store
from pipeline.store.tables.base import Base
from pipeline.training.export import Deployed
from tests.support.bundles import colour_bundle, scene
from tests.support.footage import hours_in, write_still
from tests.support.photos import yolo_folder
from tests.support.releases import Hub

MOMENT = datetime(2025, 3, 1, tzinfo=UTC)
BY_TYPE = {str: "made up", int: 1, float: 0.5, bool: True, bytes: b"made up", datetime: MOMENT}
BY_NAME = {
    **{"boxes": [], "box": [0, 0, 32, 32], "classes": ["helmet", "head"], "day": MOMENT.date(), "role": "viewer"},
    **{"camera": "yard", "kind": "fog", "cause": "rushed", "split": "test", "state": "waiting", "half_hour": 1},
}


def plain_weights(target):
    """The starter's network, with values that repeat, so that it packs into a few kilobytes."""
    with safetensors.safe_open(STARTER_WEIGHTS, "np") as file:
        about, tensors = file.metadata(), safetensors.numpy.load_file(STARTER_WEIGHTS)
    pattern = np.random.default_rng(0).normal(size=101)
    for name, old in tensors.items():
        if old.ndim == 4 and old.size > 3:
            tensors[name] = (np.resize(pattern, old.shape) / old[0].size ** 0.5).astype(old.dtype)
        elif old.size > 3:
            tensors[name] = np.full_like(old, name.endswith(("weight", "running_var")))
    target.parent.mkdir(parents=True)
    safetensors.numpy.save_file(tensors, target, about)
    model = open_model(target)
    for layer in model.modules():
        if hasattr(layer, "running_var"):  # or the signal fades, and every input gives the same output
            layer.register_forward_pre_hook(rescale)
    run_self_test(Deployed(model).run)
    save_weights(model, target)


def rescale(layer, inputs):
    layer.running_var.fill_(inputs[0].square().mean())


def harvest(store):
    for split in ("train", "test"):
        hour = next(hours_in(split, ("north", "gate")))
        for step in range(4):
            moment, pixels = hour + timedelta(minutes=10 * step), scene(("head", step, 1, 0.5), size=(160, 96))[0]
            write_still(store.workspace.root / "gate" / f"{moment:%Y%m%d%H%M%S}.jpg", pixels, moment)
    run = Harvest(store)
    run.read("gate")
    run.select()


def judge_a_model(store):
    inputs = record_inputs(store)
    plain_weights(weights := layout.TRAINED / layout.WEIGHTS_FILE)
    lineage = Lineage(preset="cross-d1", weights=hash_file(weights), steps=0, dataset=inputs.dataset)
    stages.LINEAGE.write_text(lineage.model_dump_json())
    for name in ("export", "sweep", "quantise", "gate"):
        if stage := getattr(stages, name, None):
            stage(store.workspace, lambda done, total: None)
    bundle, verdict = Bundle.open(layout.CANDIDATE), Verdict.read(layout.REPORTS / "gate" / "default")
    store.add_model(bundle, weights, inputs.commit)
    record_verdicts(store, inputs.commit, [verdict], layout.REPORTS)
    approve(store, bundle.id, "default", "simulated-approver", "For a fixture.", override=True)
    return {"dataset": inputs.dataset, "frames": inputs.frames, "model": bundle.id, "verdict": verdict.id}


def enrol_a_device(store, root):
    root.mkdir()
    (hub := Hub(store)).start()
    enrol(folder := DeviceFolder(root), Token.decode(hub.token()))
    identity = folder.read().identity
    Updates(folder, identity, HubClient(identity.hub, identity.credential)).check(())
    hub.stop()


def fill_empty_tables(store):
    """With one made-up row each, where a real one would need a server or days of footage."""
    for module in iter_modules(tables.__path__):
        import_module(f"{tables.__name__}.{module.name}")
    with store.write() as session:

        def value(column):
            for key in column.foreign_keys:
                return session.scalar(select(key.column).limit(1))
            return BY_NAME.get(column.name) or BY_TYPE.get(getattr(column.type, "impl", column.type).python_type, [])

        for table in Base.metadata.sorted_tables:
            if not session.execute(select(table).limit(1)).first():
                row = {column.name: value(column) for column in table.columns if not column.nullable}
                row |= {"erasures": {"finished_at": MOMENT}, "erased_frames": {"id": "0" * 64}}.get(table.name, {})
                session.execute(table.insert().values(row))


def make(folder):
    starter = colour_bundle(folder.parent / "starter")
    (weights := folder.parent / "weights").write_bytes(b"weights")
    with patch.multiple("pipeline.store.store", STARTER_BUNDLE=starter.folder, STARTER_WEIGHTS=weights):
        root = create_workspace(folder / "workspace").root
    os.chdir(root)
    site = root / "site.yaml"
    site.write_text(site.read_text().replace("daily_budget: 200", "audit_probability: 1\n  daily_budget: 2"))
    add_cameras(Workspace(root), [Entry("gate", "north", "gate")])
    store = Store(Workspace(root))
    photos = {f"{('train', 'val', 'test')[seed % 3]}/{seed}": seed for seed in range(6)}
    import_photos(store, yolo_folder(folder.parent / "photos", photos))
    harvest(store)
    facts = judge_a_model(store)
    enrol_a_device(store, folder / "device")
    fill_empty_tables(store)
    if find_spec("pipeline.app.backup"):
        import_module("pipeline.app.backup.saving").back_up(store, folder / "backups")
        (root / ".helmetloop" / "backups.json").unlink()
    store.engine.dispose()
    with closing(sqlite3.connect(root / ".helmetloop" / "catalog.db")) as catalog:
        catalog.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    for name in ("build", "incumbents", "warm-start", ".helmetloop/bundles", ".git/hooks", ".dvc/tmp"):
        shutil.rmtree(root / name, ignore_errors=True)
    (folder / "facts.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    output = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        make(made := Path(scratch, "made"))
        with lzma.open(output, "wb", preset=9) as packed, tarfile.open(fileobj=packed, mode="w") as archive:
            archive.add(made, ".")
