"""Serving one Prefect work pool."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress

from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectAlreadyExists
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from flows.harvest import harvest_plant
from flows.train import train
from pipeline.core.workspace import Workspace

# Nothing here is of one machine, so a spare can serve the same pool. With -P, the folder cannot shadow a package.
JOB = {"command": "python -P -m prefect.engine", "working_dir": "."}


def serve_pool(workspace: Workspace, plant: str | None, report: Callable[[str], None]) -> None:
    """Create a plant's pool, or the training pool, with its deployment. Then run what the hub asks, until stopped."""
    pool = workspace.site.workers.pool(plant)
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        template = ProcessWorker.get_default_base_job_template()
        client.create_work_pool(WorkPoolCreate(name=pool, type=ProcessWorker.type, base_job_template=template))
    RunnerDeployment.from_flow(
        train if plant is None else harvest_plant,
        name=pool,
        work_pool_name=pool,
        job_variables=JOB,
        entrypoint_type=EntrypointType.MODULE_PATH,
    ).apply()
    report(f"Serving the work pool {pool}.")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # which ends its runs too
    with suppress(KeyboardInterrupt):
        asyncio.run(ProcessWorker(pool).start(printer=report))
