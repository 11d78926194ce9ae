"""The part of `params.yaml` that says who enters a tournament, and for how long."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from pipeline.core.settings.base import Settings, Slug
from pipeline.core.settings.presets import PRESETS

RECIPE = ("preset", "phi", "model", "train", "preprocessing")
BUDGETS = ("steps", "epochs", "minutes", "horizon")


class Tournament(Settings):
    """Every entrant gets the same budget, and the weakest are stopped before they have spent it."""

    presets: tuple[str, ...] = ("cross-d1", "edge-nano", "cbam-yolov5", "attention-yolov3", "yolov3-wh", "snam-yolov5")
    variants: dict[Slug, dict[str, Any]] = Field(
        default_factory=dict, description="More entrants by name, each with keys of this file: `d0: {phi: 0}`."
    )
    minutes: float | None = Field(30, gt=0, description="Of training for each entrant; null takes `train`'s budget.")
    cuts: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(
        (0.25, 0.5), max_length=8, description="At these shares of the budget, each fleet keeps its better half."
    )

    @model_validator(mode="after")
    def _entrants_are_usable(self) -> Self:
        names = [*self.presets, *self.variants]
        if unknown := [name for name in self.presets if name not in PRESETS]:
            raise ValueError(f"no preset is named {unknown[0]!r}; choose from {', '.join(PRESETS)}")
        if not 1 <= len(names) <= 64 or len(set(names)) < len(names):
            raise ValueError("`presets` and `variants` must name from 1 to 64 entrants, each once")
        for name, changes in self.variants.items():
            recipe = changes.get("train")
            if changes.keys() - {*RECIPE} or (isinstance(recipe, dict) and recipe.keys() & {*BUDGETS}):
                raise ValueError(f"variant {name!r} may change only {', '.join(RECIPE)}, and not the budget")
        return self
