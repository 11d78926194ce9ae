"""Erasing the pictures of frames from the reports of past retrains."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from sqlalchemy import select, update

from pipeline.app.layout import REPORTS
from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.datasets.history import versions_holding
from pipeline.datasets.pictures import PAGE_SUFFIX, PICTURE_SUFFIX, without_frames
from pipeline.inference.bundle import Manifest
from pipeline.services.addresses import client_environment, endpoint
from pipeline.store.store import Store
from pipeline.store.tables.datasets import DatasetVersion
from pipeline.store.tables.models import Model
from pipeline.store.tables.release import Judgement


def erase_from_reports(store: Store, frames: set[str]) -> None:
    """From the gate reports that the catalog keeps, their copies for the browser, and the workspace's `reports`."""
    if not versions_holding(store, frames):
        return
    for report in _possible_reports(store):
        page = store.artifacts.get(report)
        if (cleaned := without_frames(page, frames)) != page:
            replacement = store.artifacts.put(cleaned)
            with store.write() as session:
                session.execute(update(Judgement).where(Judgement.report == report).values(report=replacement))
            store.artifacts.delete(report)
    for folder in (store.workspace.root / REPORTS, store.workspace.state / REPORTS):
        for file in folder.rglob(f"*{PICTURE_SUFFIX}"):
            file.unlink()
        for file in folder.rglob(f"*{PAGE_SUFFIX}"):
            if (cleaned := without_frames(page := file.read_bytes(), frames)) != page:
                write_atomically(file, cleaned)


def erase_from_mlflow(store: Store, frames: set[str]) -> None:
    """From the runs of the models whose dataset holds any of the frames."""
    with store.read() as session:
        models = session.scalars(select(Model.id).where(Model.dataset.in_(versions_holding(store, frames)))).all()
    if not models:
        return
    endpoint(store.workspace, "mlflow")
    os.environ.update(client_environment(store.workspace), MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false")

    from mlflow import MlflowClient
    from mlflow.entities import ViewType
    from mlflow.exceptions import MlflowException
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    from pipeline.release.tracking import EXPERIMENT, HASH_TAG

    try:
        client = MlflowClient()
        if not (experiment := client.get_experiment_by_name(EXPERIMENT)):
            return
        for model in models:
            for run in client.search_runs([experiment.experiment_id], f"tags.{HASH_TAG} = '{model}'", ViewType.ALL):
                _clean_run(get_artifact_repository(run.info.artifact_uri), frames)
    except MlflowException as error:
        cause = " ".join(error.message.split())[:300]
        raise UserError(f"it failed ({cause}). Its login must be allowed to delete artifacts.") from None


def _possible_reports(store: Store) -> list[str]:
    """Every artifact but those of models and versions, since a report that was replaced has no row."""
    others: set[str] = set()
    with store.read() as session:
        for model in session.scalars(select(Model)):
            files = Manifest.model_validate_json(store.artifacts.get(model.id)).files
            others.update([model.id, model.weights, *files.values()])
        for version in session.scalars(select(DatasetVersion)):
            others.update([version.id, *(version.parts or ())])
    whole = filter(store.artifacts.has, store.artifacts.in_folder().keys() - others)
    return sorted({*whole, *(store.artifacts.in_bucket() - others)})


def _clean_run(artifacts: Any, frames: set[str]) -> None:
    for path in _files(artifacts, str(REPORTS)):
        if path.endswith(PICTURE_SUFFIX):
            artifacts.delete_artifacts(path)
        elif path.endswith(PAGE_SUFFIX):
            with tempfile.TemporaryDirectory() as scratch:
                file = Path(artifacts.download_artifacts(path, scratch))
                if (cleaned := without_frames(page := file.read_bytes(), frames)) != page:
                    file.write_bytes(cleaned)
                    artifacts.log_artifact(str(file), str(PurePosixPath(path).parent))


def _files(artifacts: Any, folder: str) -> Iterator[str]:
    for entry in artifacts.list_artifacts(folder):
        yield from _files(artifacts, entry.path) if entry.is_dir else [entry.path]
