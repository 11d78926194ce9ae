"""Cameras that are folders of coloured squares, and a harvest of them."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from pipeline.cameras.inventory import Entry, add_cameras
from pipeline.core.detections import HEAD
from pipeline.core.workspace import Workspace
from pipeline.mining.harvest import Harvest
from pipeline.store.store import Store
from pipeline.store.tables.frames import Annotation, Frame
from pipeline.store.tables.models import Fleet
from tests.support.bundles import colour_bundle, scene
from tests.support.footage import hours_in, write_still

GATE = ("north", "gate")
TRAIN, TEST = next(hours_in("train", GATE)), next(hours_in("test", GATE))
MINUTE = timedelta(minutes=1)


@pytest.fixture
def site(workspace, tmp_path):
    """Makes a store whose cameras are folders named after them, and whose champion finds coloured squares."""

    def make(cameras=(GATE,), timezone=None, **harvest):
        (workspace.root / "site.yaml").write_text(json.dumps({"harvest": harvest}))
        add_cameras(workspace, [Entry(name, plant, name, timezone=timezone) for plant, name in cameras])
        store, bundle = Store(Workspace(workspace.root)), colour_bundle(tmp_path / "bundle")
        store.add_model(bundle, bundle.folder / "model.onnx")
        with store.write() as session:
            session.execute(update(Fleet).values(champion=bundle.id))
        return store

    return make


def shoot(store, moment, *squares, camera="gate", seed=0):
    path = store.workspace.root / camera / f"{int(moment.timestamp())}.jpg"
    return write_still(path, scene(*squares, seed=seed)[0], moment)


def doubtful(step, strength=0.5):
    return HEAD, step % 10, step // 10 % 6, strength


def harvest(store):
    run = Harvest(store)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run.read, run.cameras()))
    return run.select()


def rows(store, table=Frame):
    with store.read() as session:
        return session.scalars(select(table).order_by(table.captured_at)).all()


def label(store, *frames, heads=0):
    boxes = [{"label": HEAD, "box": [0, 0, 32, 32]}] * heads
    with store.write() as session:
        session.add_all(Annotation(frame_id=one.id, boxes=boxes, covers=[HEAD], author="test") for one in frames)


def set_camera(store, **keys):
    """The same store, with these keys set on its first camera."""
    settings = store.workspace.site.model_dump(mode="json")
    settings["cameras"][0].update(keys)
    (store.workspace.root / "site.yaml").write_text(json.dumps(settings))
    return Store(Workspace(store.workspace.root))
