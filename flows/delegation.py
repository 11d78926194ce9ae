"""Having the worker of a Prefect work pool run a flow, and getting its answer."""

import json
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast
from uuid import UUID

from prefect import Flow, get_client
from prefect.artifacts import Artifact
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.objects import FlowRun
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled
from sqlalchemy.exc import SQLAlchemyError

from pipeline.core.errors import Outage
from pipeline.store.leases import expiry, lease
from pipeline.store.store import Store


def delegate(store: Store, flow: Flow[..., Any], pool: str, seconds: float = math.inf, **parameters: str) -> Any:
    """On the hub: what the flow gave to `answer`, or None if the worker is still at work after `seconds`.

    Raises `Outage` if the run fails or the worker is silent. Prefect never learns that a worker lost its power, so
    the sign of life is the renewal of the pool's lease.
    """
    patience, fix = store.workspace.site.workers.patience_seconds, "Check `helmetloop worker` on its machine."
    try:
        run = cast(FlowRun, run_deployment(f"{flow.name}/{pool}", parameters=parameters, timeout=0))
    except ObjectNotFound:
        raise Outage(f"No worker has ever served the work pool {pool}. {fix}") from None
    started = heard = time.monotonic()
    renewal = expiry(store, pool)
    with get_client(sync_client=True) as client:
        while not (state := client.read_flow_run(run.id).state) or not state.is_final():
            with suppress(SQLAlchemyError):
                if (latest := expiry(store, pool)) != renewal:
                    renewal, heard = latest, time.monotonic()
            if time.monotonic() - heard > patience:
                client.set_flow_run_state(run.id, Cancelled(message="The worker is silent."), force=True)
                raise Outage(f"The worker of {pool} has been silent for {patience:g} s. {fix}")
            if time.monotonic() - started > seconds:
                return None
            time.sleep(1)
    if not state.is_completed():
        raise Outage(f"The worker of {pool} failed: {' '.join(str(state.message).split())[:600]}")
    return _read_answer(run.id)


def answer(store: Store, pool: str, work: Callable[[], Any], *, wait: bool) -> None:
    """On the worker: do the work and record its result. Without `wait`, a worker that is busy answers None."""
    with lease(store, pool, wait=wait) as won:
        Artifact(type="markdown", data=work() if won else None).create()  # which stores it as JSON


def _read_answer(run: UUID) -> Any:
    with get_client(sync_client=True) as client:
        (found, *_) = client.read_artifacts(flow_run_filter=FlowRunFilter(id=FlowRunFilterId(any_=[run])))
    return json.loads(str(found.data))
