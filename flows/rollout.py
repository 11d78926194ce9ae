"""The rollout flow."""

from typing import Any

from flows.common import job, open_store, step
from pipeline.release.registry import mirror_aliases
from pipeline.release.rollout import roll_out
from pipeline.services.addresses import endpoint


@job()
def rollout() -> dict[str, Any]:
    """Sign each fleet's release anew, take any step of a rollout that is due, and mirror the champions in MLflow."""
    store = open_store()
    published = step(lambda: roll_out(store), name="publish")()
    endpoint(store.workspace, "mlflow")
    return {**published, "aliases": step(lambda: mirror_aliases(store), name="mirror")()}
