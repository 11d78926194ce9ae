"""The harvest flow."""

from typing import Any

from prefect.task_runners import ThreadPoolTaskRunner

from flows.common import job, open_store, step
from pipeline.mining.harvest import Harvest

CAMERAS_AT_ONCE = 512


@job(task_runner=ThreadPoolTaskRunner(max_workers=CAMERAS_AT_ONCE))
def harvest() -> dict[str, Any]:
    """Read every camera at once, then keep the hard cases that the budget allows."""
    run = Harvest(open_store())

    @step(task_run_name="camera {name}")
    def read_camera(name: str) -> dict[str, Any]:
        return run.read(name)

    read_camera.map(run.cameras()).result()
    return dict(step(run.select, name="select")())
