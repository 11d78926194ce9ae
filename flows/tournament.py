"""The tournament flow."""

from typing import Any

from flows.common import job, open_store, step
from pipeline.app.retrain import build_candidate
from pipeline.app.retrain_inputs import has_labels, record_inputs
from pipeline.services.addresses import endpoint
from pipeline.store.leases import lease


@job()
def tournament() -> dict[str, Any]:
    """Train the entrants that `params.yaml` lists, then gate and register each fleet's best."""
    from pipeline.app.tournament import Tournament  # it imports torch, which the scheduler does not need

    store = open_store()
    if not has_labels(store):
        return {"skipped": "No frame is labelled yet. Label some in Label Studio, or use `helmetloop data import`."}
    endpoint(store.workspace, "mlflow")
    with lease(store, "retrain") as won:
        if not won:
            return {"skipped": "A retrain or another tournament is running."}
        inputs = step(lambda: record_inputs(store), name="version")()
        summary, contest = {"dataset": inputs.dataset, "frames": inputs.frames}, Tournament(store, inputs)
        if contest.was_held:
            return summary | {"skipped": "These labels and settings had their tournament. Change some for another."}
        standings = step(lambda: contest.play(), name="play")()
        judge = step(lambda: contest.judge(standings, lambda commit: build_candidate(store, commit)), name="judge")
        return {**summary, **judge()}
