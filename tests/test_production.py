"""The whole loop on PostgreSQL and S3 with three workers, while its flows and servers are killed.

This is the quick version of `benchmarks.faults`. The tests run in order.
"""

import json
import os
import random
from collections import Counter
from unittest.mock import patch

import pytest
import yaml

from pipeline.app.forget import forget
from pipeline.app.forget_plan import Request
from pipeline.app.training_worker import HOLDS_DATA
from pipeline.app.workers import become_worker
from pipeline.cameras.inventory import Entry, edit_camera
from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.mining.status import camera_states
from pipeline.services.doctor import examine
from pipeline.services.lifecycle import up
from tests.support.faults import FLEET, Kill, Loop, label_faults, version_faults
from tests.support.production import GATE_PASSWORD, production

FILLS_DISK = os.geteuid() == 0 or bool(os.environ.get("CI"))
"""Only root can mount the small disk."""


@pytest.fixture(scope="module")
def site(tmp_path_factory, servers):
    with production(tmp_path_factory.mktemp("production"), servers, small_disk=FILLS_DISK) as site:
        yield site


@pytest.fixture(scope="module")
def loop(site):
    loop, draw = Loop(site), random.Random(0).uniform
    site.film(train=110, val=80, test=60)
    loop.run("harvest", [Kill("north", "north", draw(0.3, 1)), Kill("s3", "harvest-budget", draw(0, 0.3))])
    loop.run("label", [Kill("label-studio", "start", draw(0.5, 1.5))])
    loop.annotate()
    loop.run("label", [Kill("catalog", "start", draw(0.2, 0.6))])
    if FILLS_DISK:
        assert "No space left" in loop.retrain_on_a_full_disk(int(draw(1e6, 4e6)))
    retrain = loop.run("retrain", [Kill("flow", "start", draw(0.5, 2)), Kill("mlflow", "registry", draw(0, 0.3))])
    loop.device = loop.promote(retrain)
    loop.run("rollout")
    loop.model = retrain["model"]
    return loop


def test_the_loop_ends_with_a_promoted_model_on_a_device(loop):
    assert {kill.victim for _, kill in loop.kills} == {"north", "s3", "label-studio", "catalog", "flow", "mlflow"}
    assert loop.store.champion(FLEET) == loop.device.runtime.model == loop.model


def test_no_label_is_lost_or_doubled(loop):
    assert +Counter(label_faults(loop)) == {}


def test_no_version_is_half_written(loop):
    assert +Counter(version_faults(loop)) == {}


def test_each_failure_is_explained_without_a_traceback(loop):
    assert loop.failures
    assert [errors for errors in loop.failures if "Traceback" in errors or "Error: " not in errors] == []


def test_only_its_plant_holds_a_cameras_password_and_no_worker_keeps_a_frame(site, loop):
    assert {camera["state"] for camera in camera_states(loop.store)} == {"ok"}
    files = [file for name in (*site.workers, "hub-disk", "s3") for file in (site.folder / name).rglob("*")]
    knowing = [file for file in files if file.is_file() and GATE_PASSWORD.encode() in file.read_bytes()]
    assert knowing == [site.folder / "north" / ".helmetloop" / "secrets.json"]
    for name in site.workers:
        assert not [file for file in (site.folder / name / ".helmetloop").rglob("*") if file.suffix in (".jpg", ".tar")]
    assert not (site.folder / "training" / ".helmetloop" / "training").exists()


def test_the_hubs_settings_reach_a_plant_and_one_without_a_worker_stops_no_other(site, loop):
    mask = [(0, 0), (0.5, 0), (0.5, 0.5)]
    edit_camera(site.hub, Entry("north-1", masks=[mask]))
    edit_camera(site.hub, Entry("south-1", plant="west"))
    settings = yaml.safe_load((site.hub.root / "site.yaml").read_text())
    settings["workers"]["plants"] = ["north", "west"]
    for camera in settings["cameras"]:
        camera["enabled"] = camera["plant"] != "south"
    (site.hub.root / "site.yaml").write_text(yaml.safe_dump(settings))
    summary = json.loads(site.start("run", "harvest", "--json").communicate()[0])
    ((camera, state, cause),) = map(dict.values, summary["failed"])
    assert (summary["cameras"], camera, state, "helmetloop worker" in cause) == (6, "south-1", "unreachable", True)
    assert Workspace(site.folder / "north").site.cameras[0].masks == [mask]
    findings = {finding.check: finding.ok for finding in examine(Workspace(site.folder / "north"))}
    assert [check for check, ok in findings.items() if not ok] == [site.hub.site.workers.pool("west")]


def test_an_erasure_reaches_the_bucket_and_waits_for_the_training_worker(site, loop):
    frame = next(frame for frame, split in site.filmed.items() if split == "val")
    jpeg, bucket = loop.store.frames.get(frame), loop.store.bucket
    assert sum(jpeg in bucket.get(key) for key in bucket.keys("dvc/")) == 1
    bucket.put(HOLDS_DATA, b"")
    with patch.dict(os.environ):
        (pending,) = forget(loop.store, Request(frozenset([frame])))["pending"]
    assert pending.startswith("The training worker")
    assert not any(jpeg in bucket.get(key) for key in bucket.keys("dvc/"))


def test_a_worker_refuses_the_hubs_folder_and_the_hub_a_workers(site, helmetloop):
    with pytest.raises(UserError, match="is a hub's workspace"):
        become_worker(site.hub)
    with pytest.raises(UserError, match="Run this on the hub"):
        up(Workspace(site.folder / "south"))
    assert "has: north, south" in helmetloop("worker", "--plant=nroth", cwd=site.folder / "south", fails=True).stderr
