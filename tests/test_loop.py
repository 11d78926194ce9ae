"""A short demo on servers of its own, and then what its users would do next. The tests run in order."""

import json
import time

import httpx
import psutil
import pytest
from mlflow import MlflowClient
from sqlalchemy import select

from pipeline.core.workspace import Workspace
from pipeline.datasets.programs import dvc, git
from pipeline.inference.bundle import Bundle
from pipeline.services.addresses import client_environment, endpoint
from pipeline.services.lifecycle import down
from pipeline.store.store import Store
from pipeline.store.tables.frames import Annotation, Frame
from tests.support.releases import wait_for


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("loop") / "a demo")
    yield workspace
    if workspace.root.exists():
        down(workspace)


@pytest.fixture(scope="module")
def demo(helmetloop, site):
    return json.loads(helmetloop("demo", "--workspace", site.root, "--steps=50", "--json").stdout)


def flow_runs(site, **filters):
    server = endpoint(site, "prefect")
    with httpx.Client(base_url=f"{server.url}/api", auth=(server.username, server.password)) as client:
        names = {flow["id"]: flow["name"] for flow in client.post("/flows/filter").json()}
        runs = client.post("/flow_runs/filter", json={"flow_runs": filters, "sort": "START_TIME_ASC"}).json()
    return [(names[run["flow_id"]], run["state_type"]) for run in runs]


def test_a_better_model_runs_on_three_agents(helmetloop, site, demo):
    assert (demo["gate"], demo["devices_updated"], demo["labelled"]) == ("pass", 3, demo["harvested"])
    assert demo["after"]["ap50"] > demo["before"]["ap50"]
    assert demo["after"]["head_recall"] > demo["before"]["head_recall"] + 0.2

    def devices():
        return json.loads(helmetloop("fleet", "status", "--json", cwd=site.root).stdout)

    assert [device["running"] for device in devices()] == [demo["model"]] * 3
    wait_for(lambda: all(device["detections"] for device in devices()))  # the first frames may show nobody


def test_prefect_ran_the_flows(site, demo):
    assert flow_runs(site) == [(name, "COMPLETED") for name in ("harvest", "label", "label", "retrain", "rollout")]


def test_no_model_touched_val_or_test_and_the_labels_say_they_are_simulated(site, demo):
    with Store(site).read() as session:
        kinds = set(session.execute(select(Frame.split, Frame.origin, Frame.scored_by.is_not(None))))
        (author,) = set(session.scalars(select(Annotation.author)))
    assert kinds == {("train", "hard", True), ("val", "audit", False), ("test", "audit", False)}
    assert author.startswith("simulated")


def test_mlflow_names_the_bundle_its_data_and_its_commit(site, demo, monkeypatch):
    for name, value in client_environment(site).items():
        monkeypatch.setenv(name, value)
    url = endpoint(site, "mlflow").url
    client = MlflowClient(url, url)
    version = client.get_model_version_by_alias("helmet-detector", "champion-default")
    assert (version.tags["bundle_sha256"], version.tags["dataset"]) == (demo["model"], demo["dataset"])
    assert version.tags["commit"] == git(site.root, "rev-parse", f"model-{demo['model'][:12]}")
    assert client.get_run(version.run_id).data.params["train.steps"] == "50"


def test_dvc_reproduces_the_candidate_and_an_experiment_stops_at_val(site, demo):
    dvc(site.root, "repro", "sweep")
    assert Bundle.open(site.root / "build" / "candidate").id == demo["model"]
    for key, value in {"user.name": "test", "user.email": "test@localhost"}.items():
        git(site.root, "config", key, value)
    dvc(site.root, "exp", "run")
    assert json.loads((site.root / "reports" / "gate.json").read_text()) == {}


def test_a_retrain_with_nothing_new_trains_nothing(helmetloop, site, demo):
    summary = json.loads(helmetloop("run", "retrain", "--json", cwd=site.root).stdout)
    assert (summary["model"], "skipped" in summary) == (demo["model"], True)


def test_a_new_fleet_has_the_same_model_judged_for_it(helmetloop, site, demo):
    settings = site.root / "site.yaml"
    settings.write_text(settings.read_text().replace("fleets: [default]", "fleets: [default, south]"))
    summary = json.loads(helmetloop("run", "retrain", "--json", cwd=site.root).stdout)
    assert (summary["model"], summary["fleets"]["south"]["verdict"]) == (demo["model"], "pass")


def test_a_rolled_back_model_is_not_trained_again(helmetloop, site, demo):
    helmetloop("release", "rollback", cwd=site.root)
    assert "rolled back" in json.loads(helmetloop("run", "retrain", "--json", cwd=site.root).stdout)["skipped"]


def test_a_key_that_dvc_would_miss_is_named_before_training(helmetloop, site, demo):
    settings = site.root / "params.yaml"
    whole = settings.read_text()
    settings.write_text(whole.replace("gate: {}", ""))
    assert "lacks gate" in helmetloop("run", "retrain", cwd=site.root, fails=True).stderr
    settings.write_text(whole)


def test_a_schedule_from_site_yaml_starts_its_flow(helmetloop, site, demo):
    settings = site.root / "site.yaml"
    settings.write_text(settings.read_text().replace("*/5 * * * *", "* * * * *"))
    helmetloop("up", cwd=site.root)
    deadline = time.monotonic() + 240
    while ("harvest", "COMPLETED") not in flow_runs(site, deployment_id={"is_null_": False}):
        assert time.monotonic() < deadline
        time.sleep(2)


def test_down_leaves_no_process(helmetloop, site, demo):
    def working_there():
        return [
            one.info for one in psutil.process_iter(["cwd", "cmdline"]) if str(site.root) in (one.info["cwd"] or "")
        ]

    assert len(working_there()) >= 7
    helmetloop("down", cwd=site.root)
    assert working_there() == []


def test_the_demo_refuses_a_folder_that_is_in_use(helmetloop, site, demo):
    assert "not empty" in helmetloop("demo", "--workspace", site.root, fails=True).stderr
