"""The part of a retrain that runs on the training worker."""

import logging
from collections.abc import Callable
from pathlib import Path

from flows.common import job, open_store
from flows.delegation import answer, delegate
from pipeline.app.training_worker import reproduce_elsewhere, reproduce_for_hub
from pipeline.store.store import Store


@job()
def train(commit: str) -> None:
    """Run `dvc repro` for the hub."""
    store = open_store()
    answer(store, store.workspace.site.workers.pool(), lambda: reproduce_for_hub(store, commit), wait=True)


def on_worker(store: Store) -> Callable[[Path], None] | None:
    """For `build_candidate`: what has the training worker reproduce a checkout, if `site.yaml` names one."""
    workers = store.workspace.site.workers

    def ask(commit: str) -> dict[str, str]:
        logging.getLogger("helmetloop").info("Training on the worker of %s. Prefect shows its progress", workers.pool())
        return dict(delegate(store, train, workers.pool(), commit=commit))

    return (lambda folder: reproduce_elsewhere(store, folder, ask)) if workers.training else None
