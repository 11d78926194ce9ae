"""The MLflow side of a registration. Every step looks for its own result first, so any of them can be repeated."""

import csv
import json
import math
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from pipeline.evaluation.verdict import Verdict
from pipeline.inference.bundle import Bundle
from pipeline.release import pyfunc

EXPERIMENT = "helmetloop"
MODEL_NAME = "helmet-detector"
HASH_TAG = "bundle_sha256"


def record_version(
    client: MlflowClient,
    bundle: Bundle,
    weights: Path,
    commit: str,
    params: Mapping[str, Any],
    verdicts: list[Verdict],
    reports: Path,
) -> str:
    """The number of the bundle's one model version, made if need be. Callers take turns."""
    lineage = bundle.manifest.lineage
    tags = {HASH_TAG: bundle.id, "weights_sha256": lineage.weights, "dataset": lineage.dataset or "", "commit": commit}
    versions = list(client.search_model_versions(f"name = '{MODEL_NAME}' and tags.{HASH_TAG} = '{bundle.id}'"))
    run = _find_run(client, bundle, tags)
    run_id = run.info.run_id
    outcomes = {f"verdict.{verdict.fleet}": verdict.verdict for verdict in verdicts}
    settings = {**params, "thresholds": bundle.manifest.thresholds.model_dump(), "lineage": lineage.model_dump()}
    client.log_batch(
        run_id,
        # MLflow drops a repeated metric only if its time is the same too.
        [Metric(name, value, run.info.start_time, step) for name, value, step in _metrics(reports, verdicts)],
        [Param(name, str(value)) for name, value in dict(flatten(settings)).items() if name not in run.data.params],
        [RunTag(name, outcome) for name, outcome in outcomes.items()],
    )
    client.log_artifacts(run_id, str(reports), "reports")
    if not versions:
        _upload_model(client, run_id, bundle, weights)
        if not client.search_registered_models(f"name = '{MODEL_NAME}'"):
            client.create_registered_model(MODEL_NAME, description="Aliases mirror the helmetloop catalog.")
        versions = [client.create_model_version(MODEL_NAME, f"{run.info.artifact_uri}/model", run_id, tags)]
    client.set_terminated(run_id)
    return str(versions[0].version)


def set_aliases(client: MlflowClient, wanted: Mapping[str, str]) -> None:
    """Make `candidate` and the `champion-` aliases exactly `wanted`. People's own aliases stay."""
    if not client.search_registered_models(f"name = '{MODEL_NAME}'"):
        return
    actual = client.get_registered_model(MODEL_NAME).aliases
    for alias in actual.keys() - wanted.keys():
        if alias == "candidate" or alias.startswith("champion-"):
            client.delete_registered_model_alias(MODEL_NAME, alias)
    for alias, version in wanted.items():
        if str(actual.get(alias)) != version:
            client.set_registered_model_alias(MODEL_NAME, alias, version)


def _find_run(client: MlflowClient, bundle: Bundle, tags: dict[str, str]) -> Run:
    found = client.get_experiment_by_name(EXPERIMENT)
    experiment = found.experiment_id if found else client.create_experiment(EXPERIMENT)
    runs = client.search_runs([experiment], f"tags.{HASH_TAG} = '{bundle.id}'")
    return runs[0] if runs else client.create_run(experiment, tags=tags, run_name=bundle.id[:12])


def _upload_model(client: MlflowClient, run_id: str, bundle: Bundle, weights: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        files, model = Path(scratch, "bundle"), Path(scratch, "model")
        Bundle.save(files, bundle.read_files())
        requirements = [f"helmetloop=={installed_version('helmetloop')}"]
        mlflow.pyfunc.save_model(model, loader_module=pyfunc.__name__, data_path=files, pip_requirements=requirements)
        (model / "data" / pyfunc.HASH_FILE).write_text(bundle.id)
        shutil.copyfile(weights, model / "weights.safetensors")
        client.log_artifacts(run_id, str(model), "model")


def _metrics(reports: Path, verdicts: list[Verdict]) -> Iterator[tuple[str, float, int]]:
    figures = {file.parent.name: json.loads(file.read_bytes()) for file in reports.glob("*/metrics.json")}
    figures["gate"] = {verdict.fleet: verdict.model_dump(include={"before", "after"}) for verdict in verdicts}
    for name, value in flatten(figures):
        if isinstance(value, int | float) and math.isfinite(value):
            yield name, float(value), 0
    if (curve := reports / "train" / "curve.csv").exists():
        with curve.open(newline="") as file:
            for row in csv.DictReader(file):
                step = int(row.pop("step"))
                yield from ((name, float(cell), step) for name, cell in flatten({"curve": row}) if cell)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves, under dotted names that MLflow takes."""
    for key, value in tree.items():
        name = prefix + re.sub(r"[^\w-]", "_", str(key))  # MLflow refuses `@` and most other marks in a name
        if isinstance(value, Mapping):
            yield from flatten(value, f"{name}.")
        else:
            yield name, value
