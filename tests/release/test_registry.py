"""Registration on a real MLflow server."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pytest
from mlflow import MlflowClient

from pipeline.core.errors import UserError
from pipeline.inference.detector import Detector
from pipeline.release.candidates import find_model, pending
from pipeline.release.decisions import approve
from pipeline.release.registry import mirror_aliases, register_candidate
from pipeline.release.rollback import rollback
from pipeline.release.tracking import EXPERIMENT, HASH_TAG, MODEL_NAME
from pipeline.services.addresses import client_environment
from tests.support.bundles import colour_bundle, scene
from tests.support.releases import judged

GAINS = itertools.count(101)
"""The server is shared, so each test needs a bundle of its own."""


@pytest.fixture
def client(servers, monkeypatch):
    for name, value in client_environment(servers).items():
        monkeypatch.setenv(name, value)
    return MlflowClient()


@pytest.fixture
def bundle(tmp_path):
    return colour_bundle(tmp_path / "candidate", gain=next(GAINS) / 100, dataset="dataset-1")


@pytest.fixture
def register(releases, bundle, tmp_path):
    reports = tmp_path / "reports"
    for stage, figures in {
        "train": {"ap@50": 0.7, "preset": "x"},
        "sweep": {"chosen": {"iou": 0.5, "gap": None}},
    }.items():
        (reports / stage).mkdir(parents=True)
        (reports / stage / "metrics.json").write_text(json.dumps(figures))
    (reports / "train" / "curve.csv").write_text(
        "step,loss,ap50\n" + "".join(f"{n},{1 / n},\n" for n in range(1, 1101))
    )

    verdict = judged(bundle, releases.starter.id, reports)

    def register(commit="c1", params=None, test_set="test-1"):
        verdicts = [verdict.model_copy(update={"test_set": test_set})]
        params = params or {"train": {"steps": 20}, "aliases": {"hard@hat": "helmet"}}
        return register_candidate(releases.store, bundle, releases.weights, commit, params, verdicts, reports)

    return register


def only_run(client, bundle):
    (version,) = client.search_model_versions(f"tags.{HASH_TAG} = '{bundle.id}'")
    experiment = client.get_experiment_by_name(EXPERIMENT).experiment_id
    (run,) = client.search_runs([experiment], f"tags.{HASH_TAG} = '{bundle.id}'")
    assert (version.run_id, run.info.status) == (run.info.run_id, "FINISHED")
    assert len(client.get_metric_history(version.run_id, "curve.loss")) == 1100
    return run


def test_version_holds_the_exact_bundle_and_its_evidence(client, register, bundle, releases, tmp_path, capsys):
    version = register()["mlflow_version"]
    assert capsys.readouterr().out == ""
    assert find_model(releases.store, f"v{version}") == bundle.id
    run = only_run(client, bundle)
    assert {"dataset": "dataset-1", "commit": "c1", "verdict.default": "pass"}.items() <= run.data.tags.items()
    assert {"train.steps": "20", "thresholds.confidence.head": "0.5"}.items() <= run.data.params.items()
    expected = {"train.ap_50": 0.7, "sweep.chosen.iou": 0.5, "gate.default.after.ap50": 0.75}
    assert expected.items() <= run.data.metrics.items()

    files = Path(client.download_artifacts(run.info.run_id, "", str(tmp_path / "download")))
    for name in ("model.onnx", "manifest.json"):
        assert (files / "model/data/bundle" / name).read_bytes() == (bundle.folder / name).read_bytes()
    assert (files / "model/weights.safetensors").read_bytes() == b"weights"
    assert (files / "reports/gate/default/report.html").read_text() == "<h1>pass</h1>"
    assert not list(files.rglob("*.pkl"))

    pixels, _ = scene(("head", 2, 1, 1.0))
    predicted = mlflow.pyfunc.load_model(f"models:/{MODEL_NAME}@candidate").predict(np.stack([pixels] * 2))
    assert predicted == [Detector(bundle).detect(pixels).to_rows()] * 2
    assert predicted[0][0]["label"] == "head"

    (changed := tmp_path / "manifest.json").write_text((bundle.folder / "manifest.json").read_text() + " ")
    client.log_artifact(run.info.run_id, changed, "model/data/bundle")
    with pytest.raises(UserError, match="changed in MLflow"):
        mlflow.pyfunc.load_model(f"models:/{MODEL_NAME}/{version}")


def test_death_after_any_step_ends_with_one_version(client, register, bundle, releases, monkeypatch):
    for step in ("create_run", "log_batch", "log_artifacts", "create_model_version", "set_terminated"):

        def do_then_die(*arguments, real=getattr(MlflowClient, step), **options):  # noqa: B008
            real(*arguments, **options)
            raise SystemExit

        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(MlflowClient, step, do_then_die)
            register()
        assert pending(releases.store) == []
    register()
    only_run(client, bundle)
    assert [row["model"] for row in pending(releases.store)] == [bundle.id]


def test_two_at_once_and_a_later_judgement_share_one_version(client, register, bundle):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(register, ["c1", "c1"])
    assert first == second == register("c2", {"train": {"steps": 99}}, "test-2")
    only_run(client, bundle)


def test_aliases_follow_the_catalog_and_never_lead_it(client, register, releases):
    def aliases():
        mirror_aliases(releases.store)
        return {name: str(version) for name, version in client.get_registered_model(MODEL_NAME).aliases.items()}

    version = register()["mlflow_version"]
    for alias in ("champion-default", "favourite"):
        client.set_registered_model_alias(MODEL_NAME, alias, version)
    assert aliases() == {"candidate": version, "favourite": version}
    client.delete_registered_model_alias(MODEL_NAME, "favourite")
    approve(releases.store, version, "default", "ann", "")
    assert aliases() == {"champion-default": version}
    rollback(releases.store, "ann")
    assert aliases() == {}


def test_no_address_starts_no_local_registry(register, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with pytest.raises(UserError, match="MLFLOW_TRACKING_URI"):
        register()
