"""The retrain flow."""

from typing import Any

from flows.common import job, open_store, step
from flows.train import on_worker
from pipeline.app.retrain import build_candidate
from pipeline.app.retrain_inputs import has_labels, nothing_new, record_inputs
from pipeline.app.retrain_triggers import check_triggers, recorded_attempt
from pipeline.services.addresses import endpoint
from pipeline.store.leases import lease


@job()
def retrain(when_due: bool = False) -> dict[str, Any]:
    """Version the labels, then train, export, sweep, gate and register a candidate. The schedule sets `when_due`."""
    store = open_store()
    if not has_labels(store):
        return {"skipped": "No frame is labelled yet. Label some in Label Studio, or use `helmetloop data import`."}
    with lease(store, "retrain") as won:
        if not won:
            return {"skipped": "Another retrain is running."}
        due, reason = check_triggers(store) if when_due else (True, "It was asked for.")
        if not due:
            return {"skipped": reason}
        endpoint(store.workspace, "mlflow")  # find out before training, not after
        with recorded_attempt(store, reason):
            inputs = step(lambda: record_inputs(store), name="version")()
            summary = {"reason": reason, "dataset": inputs.dataset, "frames": inputs.frames}
            if repeat := nothing_new(store, inputs):
                return summary | repeat
            reproduce = step(lambda commit: build_candidate(store, commit, on_worker(store)), name="reproduce")
            return {**summary, **reproduce(inputs.commit)}
