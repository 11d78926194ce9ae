"""The part of `site.yaml` that says how a release reaches a fleet."""

from typing import Annotated

from pydantic import Field

from pipeline.core.settings.base import Settings

Share = Annotated[float, Field(gt=0, le=1)]


class Rollout(Settings):
    """How a release reaches a fleet: in shadow on every device, then the canary, the waves, and the rest."""

    people: int = Field(200, ge=1, description="How many people the candidate must see in each stage.")
    canary: Share = Field(0.05, description="The share of devices that serve it first; at least one.")
    waves: tuple[Share, ...] = Field((0.25, 0.5), description="The share that serves it in each wave but the last.")
    tolerance: float = Field(2, gt=1, description="How many times off the gate's prediction a rate may be.")
    slowdown: float = Field(2, gt=1, description="How many times slower than the gate predicted it may be.")
    error_share: float = Field(0.01, ge=0, lt=1, description="The share of a device's frames on which it may fail.")
