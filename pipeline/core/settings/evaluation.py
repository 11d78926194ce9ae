"""The parts of `params.yaml` that choose thresholds and judge a candidate."""

from typing import Literal

from pydantic import Field

from pipeline.core.settings.base import Settings


class Budgets(Settings):
    """Limits that the sweep aims for and the gate enforces."""

    false_alarms_per_frame: float = Field(0.05, gt=0, description="False `head` boxes per frame.")
    latency_ms: float = Field(1000, gt=0, description="The median time for a frame, on the machine that runs the gate.")
    int8_ap50_loss: float = Field(0.01, ge=0, le=1, description="The most AP50 on val that an INT8 bundle may lose.")


class SweepSettings(Settings):
    """How thresholds are chosen on val."""

    rule: Literal["budget", "paper"] = Field("budget", description="Most `head` recall in budget, or the best mean F1.")
    nms: tuple[Literal["plain", "diou"], ...] = Field(("plain", "diou"), min_length=1, description="The kinds to try.")
    certainty: float = Field(0.95, ge=0.5, lt=1, description="How sure val must make it that the budget holds.")
    min_boxes: int = Field(20, ge=1, description="A class with fewer true boxes in val gets the default confidence.")
    min_plant_boxes: int = Field(50, ge=1, description="With as many, a plant may get its own confidence for a class.")
    default_confidence: float = Field(0.4, ge=0.01, le=0.99, description="Rounded to a hundredth.")


class GateSettings(Settings):
    """How a candidate is judged on test."""

    certainty: float = Field(0.95, gt=0.5, lt=1, description="The level of every one-sided bound.")
    overall_margin: float = Field(0.02, gt=0, lt=1, description="The loss of `head` recall that a pass rules out.")
    plant_margin: float = Field(0.12, gt=0, lt=1, description="The same, at each plant.")
    class_margin: float = Field(0.12, gt=0, lt=1, description="A proven loss of this much of another class fails.")
    min_groups: int = Field(10, ge=2, description="Groups with a bare head that a pass needs.")
    min_plant_groups: int = Field(3, ge=2, description="The same, at each plant.")
    speed_margin: float = Field(0.2, gt=0, lt=1, description="The share of a frame's time saved that counts as faster.")
    small_head: float = Field(32, gt=0, description="A head is small under the area of a square this many pixels wide.")
