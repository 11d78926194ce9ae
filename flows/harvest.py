"""The harvest flow, and the part of it that runs in a plant."""

from typing import Any

from prefect.task_runners import ThreadPoolTaskRunner

from flows.common import job, open_store, step
from flows.delegation import answer, delegate
from pipeline.app.workers import adopt_settings, share_settings
from pipeline.core.errors import Outage
from pipeline.mining.harvest import Harvest

CAMERAS_AT_ONCE = 512


@job(task_runner=ThreadPoolTaskRunner(max_workers=CAMERAS_AT_ONCE))
def harvest() -> dict[str, Any]:
    """Read every camera at once, here or through its plant's worker, then keep the hard cases within the budget."""
    store = open_store()
    site = store.workspace.site
    run = Harvest(store, site.plants.keys() - site.workers.plants)
    settings = share_settings(store) if site.workers.plants else ""
    # A plant with a backlog of recordings reads on by itself, so that it holds up no other.
    seconds = site.harvest.watch_seconds + 2 * site.workers.patience_seconds

    @step(task_run_name="plant {plant}")
    def read_plant(plant: str) -> None:
        try:
            run.take_over(
                plant, delegate(store, harvest_plant, site.workers.pool(plant), seconds, plant=plant, settings=settings)
            )
        except Outage as error:
            run.give_up(plant, str(error))

    plants = [read_plant.submit(plant) for plant in site.workers.plants]
    _read_cameras(run)
    for plant in plants:
        plant.result()
    return dict(step(run.select, name="select")())


@job(task_runner=ThreadPoolTaskRunner(max_workers=CAMERAS_AT_ONCE))
def harvest_plant(plant: str, settings: str) -> None:
    """Read one plant's cameras, with the hub's settings and this worker's passwords."""
    store = open_store()
    adopt_settings(store, settings)
    answer(store, store.workspace.site.workers.pool(plant), lambda: _read_cameras(Harvest(store, [plant])), wait=False)


def _read_cameras(run: Harvest) -> list[dict[str, Any]]:
    @step(task_run_name="camera {name}")
    def read_camera(name: str) -> dict[str, Any]:
        return run.read(name)

    return list(read_camera.map(run.cameras()).result())
