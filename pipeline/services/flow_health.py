"""Which of a workspace's scheduled flows are failing. Only Prefect knows of a run that crashed or never started."""

import re
from typing import Any

import httpx

from pipeline.core.errors import Outage, UserError
from pipeline.core.workspace import Workspace
from pipeline.services.addresses import endpoint

EXPLAINED = re.compile(rf"exception: (?:{UserError.__name__}|{Outage.__name__}): (.{{1,500}})")


def failing_flows(workspace: Workspace) -> dict[str, str]:
    """What is wrong with each, by `flow/deployment`. Raises `UserError` if Prefect does not answer."""
    if not (name := workspace.secrets.get("deployment-name")):
        return {}
    server = endpoint(workspace, "prefect")
    login = (server.username, server.password or "") if server.username else None
    with httpx.Client(base_url=f"{server.url}/api", auth=login, trust_env=not server.is_local, timeout=30) as client:

        def find(kind: str, **query: Any) -> list[dict[str, Any]]:
            try:
                return list(client.post(f"/{kind}/filter", json=query).raise_for_status().json())
            except (httpx.HTTPError, ValueError) as error:
                raise UserError(f"prefect at {server.url} gave no list of runs ({type(error).__name__}).") from None

        def latest_run(deployment: str, *states: str) -> dict[str, Any] | None:
            wanted = {"deployment_id": {"any_": [deployment]}, "state": {"name": {"any_": states}}}
            return next(iter(find("flow_runs", flow_runs=wanted, sort="EXPECTED_START_TIME_DESC", limit=1)), None)

        ours, faults = {"name": {"like_": name}}, {}
        flows = {flow["id"]: flow["name"] for flow in find("flows", deployments=ours)}
        for deployment in find("deployments", deployments=ours):
            run = latest_run(deployment["id"], "Completed", "Failed", "Crashed", "TimedOut", "Late")
            if run and run["state_name"] != "Completed":
                faults[f"{flows.get(deployment['flow_id'])}/{deployment['name']}"] = _fault(run, server.url)
    return faults


def _fault(run: dict[str, Any], url: str) -> str:
    if run["state_name"] == "Late":
        return "No worker or scheduler starts its runs."
    # Any other exception's text might hold a password.
    explained = EXPLAINED.search(run["state"]["message"] or "")
    cause = explained[1] if explained else f"Its last run ended as {run['state_name']}."
    return f"{cause} {url}/runs/flow-run/{run['id']}"
