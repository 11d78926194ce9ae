"""The part of `site.yaml` that moves work from the hub to other machines."""

import re

from pydantic import Field

from pipeline.core.files import hash_bytes
from pipeline.core.settings.base import Settings, Slug


class Workers(Settings):
    """What `helmetloop worker` does elsewhere. The hub does the rest."""

    plants: list[str] = Field([], description="The plants whose cameras a worker of their own reads.")
    training: bool = Field(False, description="Whether a worker runs each retrain's `dvc repro`.")
    pool_prefix: Slug = Field("helmetloop", description="Starts the work pools' names. Hubs that share Prefect differ.")
    patience_seconds: float = Field(120, ge=15, le=3600, description="A worker that is silent for this long is down.")

    def pool(self, plant: str | None = None) -> str:
        """The name of a plant's work pool, or of the one for training."""
        if plant is None:
            return f"{self.pool_prefix}-training"
        safe = re.sub(r"[^A-Za-z0-9_-]+", "-", plant)[:40]
        return f"{self.pool_prefix}-plant-{safe}" + ("" if safe == plant else f"-{hash_bytes(plant.encode())[:6]}")
