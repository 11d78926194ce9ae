"""`site.yaml`: what a company runs, and when."""

from collections import Counter
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Self

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, model_validator

from pipeline.core.settings.base import Settings, Slug
from pipeline.core.settings.cameras import Camera, Plant
from pipeline.core.settings.edge import Edge
from pipeline.core.settings.harvest import Harvest
from pipeline.core.settings.labeling import Labeling
from pipeline.core.settings.retrain import Retrain
from pipeline.core.settings.rollout import Rollout
from pipeline.core.settings.runtime import FleetRuntime
from pipeline.core.settings.services import Services
from pipeline.core.settings.storage import Storage
from pipeline.core.settings.workers import Workers


def _check_cron(line: str) -> str:
    try:
        CronSim(line, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"{error}; write a cron line such as `*/5 * * * *`, or null") from None
    return line


Cron = Annotated[str, AfterValidator(_check_cron)]


class Schedules(Settings):
    """Cron lines, in UTC. `null` leaves a flow to be run by hand."""

    harvest: Cron | None = "*/5 * * * *"
    label: Cron | None = "*/10 * * * *"
    retrain: Cron | None = "30 * * * *"
    tournament: Cron | None = None
    rollout: Cron | None = "*/10 * * * *"
    retention: Cron | None = "0 17 * * *"


class Site(Settings):
    """Intent. The catalog holds the state."""

    plants: dict[str, Plant] = Field(default_factory=dict)
    fleets: list[Slug] = Field(["default"], min_length=1, description="Each fleet of devices has its own champion.")
    runtimes: dict[str, FleetRuntime] = Field(default_factory=dict, description="By fleet; others get the defaults.")
    cameras: list[Camera] = Field(default_factory=list)
    harvest: Harvest = Harvest()
    labeling: Labeling = Labeling()
    storage: Storage = Storage()
    retrain: Retrain = Retrain()
    rollout: Rollout = Rollout()
    edge: Edge = Edge()
    schedules: Schedules = Schedules()
    services: Services = Services()
    workers: Workers = Workers()

    @cached_property
    def enabled_cameras(self) -> Counter[str]:
        """How many each plant has."""
        return Counter(camera.plant for camera in self.cameras if camera.enabled)

    def runtime_of(self, fleet: str) -> FleetRuntime:
        """How a fleet's devices run their model."""
        return self.runtimes.get(fleet, FleetRuntime())

    def unshared(self) -> str:
        """The settings that are missing for other machines to share the state, in words."""
        needed = {
            "a PostgreSQL `services.catalog`": (self.services.catalog or "").startswith("postgres"),
            "`services.prefect`": self.services.prefect,
            "`storage.bucket`": self.storage.bucket,
        }
        return " and ".join(name for name, given in needed.items() if not given)

    @model_validator(mode="after")
    def _workers_can_work(self) -> Self:
        if unknown := sorted(set(self.workers.plants) - self.plants.keys()):
            raise ValueError(f"`workers` names plant {unknown[0]!r}; add that under `plants`")
        if (self.workers.plants or self.workers.training) and self.unshared():
            raise ValueError(f"workers share no disk with the hub, so they need {self.unshared()}")
        return self

    @model_validator(mode="after")
    def _references_resolve(self) -> Self:
        if unknown := sorted(self.runtimes.keys() - self.fleets):
            raise ValueError(f"`runtimes` names fleet {unknown[0]!r}; add that under `fleets`")
        seen: set[str] = set()
        for camera in self.cameras:
            if camera.name in seen:
                raise ValueError(f"two cameras are named {camera.name!r}; rename one")
            if camera.plant not in self.plants:
                raise ValueError(f"camera {camera.name!r} is at plant {camera.plant!r}; add that under `plants`")
            if camera.fleet not in self.fleets:
                raise ValueError(f"camera {camera.name!r} is in fleet {camera.fleet!r}; add that under `fleets`")
            seen.add(camera.name)
        return self
