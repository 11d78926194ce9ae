"""Running the flows on the schedules in `site.yaml`."""

from secrets import token_hex

from prefect import serve
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron, Schedule
from prefect.types.entrypoint import EntrypointType

from flows.harvest import harvest
from flows.label import label
from flows.retention import retention
from flows.retrain import retrain
from flows.rollout import rollout
from flows.tournament import tournament
from pipeline.core.workspace import Workspace


def deployments(workspace: Workspace) -> list[RunnerDeployment]:
    """One per flow. One without a schedule can still be started from Prefect's page."""
    # A run that comes due while the last is still going is dropped, so slow runs cannot pile up.
    one_at_a_time = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
    return [
        RunnerDeployment.from_flow(
            flow,
            name=workspace.secrets.ensure("deployment-name", lambda: f"helmetloop-{token_hex(3)}"),
            schedule=_schedule(workspace, flow.name),
            concurrency_limit=one_at_a_time,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for flow in (harvest, label, retrain, tournament, rollout, retention)
    ]


def _schedule(workspace: Workspace, name: str) -> Schedule | None:
    # On the schedule and not the deployment, so that a retrain started from Prefect's page is not held back.
    line = getattr(workspace.site.schedules, name)
    return Cron(line, parameters={"when_due": True} if name == "retrain" else {}) if line else None


def serve_schedules(workspace: Workspace) -> None:
    """Start each run when it is due, in a process of its own, until stopped."""
    serve(*deployments(workspace), print_starting_message=False)
