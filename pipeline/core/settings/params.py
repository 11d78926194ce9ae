"""`params.yaml`: all that changes a model."""

from typing import Self

from pydantic import Field, model_validator

from pipeline.core.detections import HEAD, HELMET, UNSURE
from pipeline.core.settings.base import Settings, Slug
from pipeline.core.settings.evaluation import Budgets, GateSettings, SweepSettings
from pipeline.core.settings.training import ModelSettings, Preprocessing, TrainSettings


class Params(Settings):
    """Each DVC stage depends on the sections it reads."""

    classes: tuple[Slug, ...] = (HELMET, HEAD)
    aliases: dict[str, str] = Field(default_factory=dict, description="More names for a class, for `data import`.")
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    preprocessing: Preprocessing = Preprocessing()
    budgets: Budgets = Budgets()
    sweep: SweepSettings = SweepSettings()
    gate: GateSettings = GateSettings()

    @model_validator(mode="after")
    def _classes_are_usable(self) -> Self:
        if HEAD not in self.classes or UNSURE in self.classes or len(set(self.classes)) < len(self.classes):
            raise ValueError(f"`classes` must hold `{HEAD}`, must not hold `{UNSURE}`, and may name a class only once")
        for alias, name in self.aliases.items():
            if name not in (*self.classes, UNSURE):
                raise ValueError(f"alias {alias!r} points at {name!r}; add that under `classes`")
        return self
