"""`params.yaml`: all that changes a model."""

from typing import Any, Self

from pydantic import Field, model_validator

from pipeline.core.labels import HEAD, HELMET, UNSURE
from pipeline.core.settings.base import Settings, Slug
from pipeline.core.settings.evaluation import Budgets, GateSettings, SweepSettings
from pipeline.core.settings.presets import PRESETS, overlay, preset_settings
from pipeline.core.settings.tournament import Tournament
from pipeline.core.settings.training import ModelSettings, Preprocessing, TrainSettings


class Params(Settings):
    """Each DVC stage depends on the sections it reads."""

    classes: tuple[Slug, ...] = (HELMET, HEAD)
    aliases: dict[str, str] = Field(default_factory=dict, description="More names for a class, for `data import`.")
    preset: str = "cross-d1"
    phi: int = Field(1, ge=0, le=7, description="The size: D0 to D7, or a YOLO's width and depth.")
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    preprocessing: Preprocessing = Preprocessing()
    budgets: Budgets = Budgets()
    sweep: SweepSettings = SweepSettings()
    gate: GateSettings = GateSettings()
    tournament: Tournament = Tournament()

    @model_validator(mode="before")
    @classmethod
    def _start_from_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        preset, phi = str(given.get("preset", "cross-d1")), given.get("phi", 1)
        if preset not in PRESETS:
            raise ValueError(f"no preset is named {preset!r}; choose from {', '.join(PRESETS)}")
        if phi not in range(8):
            raise ValueError("phi is a whole number from 0 to 7")
        return overlay(preset_settings(preset, int(phi)), given)

    @model_validator(mode="after")
    def _classes_are_usable(self) -> Self:
        if HEAD not in self.classes or UNSURE in self.classes or len(set(self.classes)) < len(self.classes):
            raise ValueError(f"`classes` must hold `{HEAD}`, must not hold `{UNSURE}`, and may name a class only once")
        for alias, name in self.aliases.items():
            if name not in (*self.classes, UNSURE):
                raise ValueError(f"alias {alias!r} points at {name!r}; add that under `classes`")
        return self

    @model_validator(mode="after")
    def _student_shares_the_teacher_s_grid(self) -> Self:
        if self.model.has_anchors and self.train.distil.enabled and self.train.distil.every:
            raise ValueError("a YOLO can learn only the teacher's labels; set train.distil.every to null")
        return self
