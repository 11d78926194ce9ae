"""Registering candidates. The catalog holds the state and MLflow shows it.

MLflow's address and login come from the environment: `MLFLOW_TRACKING_URI` and the like.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy import update

from pipeline.core.errors import UserError
from pipeline.evaluation.verdict import Verdict
from pipeline.inference.bundle import Bundle
from pipeline.release import tracking
from pipeline.release.candidates import list_releases, record_verdicts
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.models import Model


def register_candidate(
    store: Store,
    bundle: Bundle,
    weights: Path,
    commit: str,
    params: dict[str, Any],
    verdicts: list[Verdict],
    reports: Path,
) -> dict[str, Any]:
    """Keep a judged bundle in the catalog and in MLflow, once. Returns `model` and `mlflow_version`.

    `reports` holds `train/`, `sweep/` and `gate/<fleet>/`. A bundle that is judged again keeps its version.
    """
    if any(verdict.candidate != bundle.id for verdict in verdicts):
        raise UserError(f"A verdict is about another bundle than {bundle.id[:12]}. Run the gate again.")
    store.add_model(bundle, weights, commit)
    with mlflow_client(store) as client:
        version = tracking.record_version(client, bundle, weights, commit, params, verdicts, reports)
        with store.write() as session:
            session.execute(update(Model).where(Model.id == bundle.id).values(mlflow_version=version))
        # Verdicts go last, so a commit that has them needs no more work.
        record_verdicts(store, commit, verdicts, reports)
        tracking.set_aliases(client, _aliases(store))
    return {"model": bundle.id, "mlflow_version": version}


def mirror_aliases(store: Store) -> dict[str, str]:
    """Point `champion-<fleet>` and `candidate`, the newest pending or rolling model, as the catalog says."""
    with mlflow_client(store) as client:
        tracking.set_aliases(client, aliases := _aliases(store))
    return aliases


def _aliases(store: Store) -> dict[str, str]:
    aliases: dict[str, str] = {}
    for row in list_releases(store):
        undecided = "candidate" if row["status"] in ("pending", "rolling out") else None
        alias = f"champion-{row['fleet']}" if row["status"] == "champion" else undecided
        if alias and row["mlflow_version"]:
            aliases.setdefault(alias, row["mlflow_version"])
    return aliases


@contextmanager
def mlflow_client(store: Store) -> Iterator[MlflowClient]:
    """One writer at a time, with MLflow's errors as `UserError`."""
    if not os.environ.get("MLFLOW_TRACKING_URI"):  # MLflow would quietly start a registry in the current folder
        raise UserError("MLFLOW_TRACKING_URI is not set. Run this through `helmetloop run`.")
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"  # `--json` owns standard output
    with lease(store, "registry", wait=True):
        try:
            yield MlflowClient()
        except MlflowException as error:
            cause = " ".join(error.message.split())[:300]
            raise UserError(f"MLflow failed ({cause}). Check it with `helmetloop status`, then run again.") from None
