"""The parts of `params.yaml` that choose thresholds and judge a candidate."""

from pydantic import Field

from pipeline.core.settings.base import Settings


class Budgets(Settings):
    """Limits that the sweep aims for and the gate enforces."""

    false_alarms_per_frame: float = Field(0.05, gt=0, description="False `head` boxes per frame.")


class SweepSettings(Settings):
    """How thresholds are chosen on val."""


class GateSettings(Settings):
    """How a candidate is judged on test."""
