"""A tournament's entrants as MLflow runs. They hold no model: only a winner is registered, after the gate."""

from collections.abc import Mapping, Sequence

from mlflow.entities import Metric, Param, RunTag

from pipeline.core.settings.params import Params
from pipeline.release.registry import mlflow_client
from pipeline.release.tracking import flatten
from pipeline.store.store import Store
from pipeline.training.standings import Score

EXPERIMENT = "helmetloop-tournaments"


def record_entrant(
    store: Store, name: str, tags: Mapping[str, str], params: Params, scores: Sequence[Score], outcome: str
) -> None:
    """Bring the entrant's one run under these tags up to date."""
    with mlflow_client(store) as client:
        found = client.get_experiment_by_name(EXPERIMENT)
        experiment = found.experiment_id if found else client.create_experiment(EXPERIMENT)
        own = {**tags, "entrant": name}
        runs = client.search_runs([experiment], " and ".join(f"tags.{key} = '{value}'" for key, value in own.items()))
        run = runs[0] if runs else client.create_run(experiment, tags=own, run_name=name)
        metrics = [
            Metric(key, value, run.info.start_time, score.steps)
            for score in scores
            for key, value in flatten({"val": score.model_dump(exclude={"steps"})})
        ]
        settings = [Param(key, str(value)) for key, value in flatten(params.model_dump(exclude={"tournament"}))]
        client.log_batch(run.info.run_id, metrics, [] if run.data.params else settings, [RunTag("outcome", outcome)])
        if outcome != "running":
            client.set_terminated(run.info.run_id, "FAILED" if outcome.startswith("failed") else "FINISHED")
