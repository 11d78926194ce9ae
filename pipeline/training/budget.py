"""How long a run lasts, and its learning rate along the way."""

import math
from dataclasses import dataclass

from pipeline.core.settings.training import TrainSettings

WARM_UP_STEPS = 20


@dataclass
class Budget:
    """On the linear schedule the rate holds for the first half of the horizon, then falls to 0.

    A timed run learns its horizon at the halfway point, before the rate depends on it. So a run with the same
    `steps` and `horizon` repeats it exactly.
    """

    settings: TrainSettings
    steps_per_epoch: float
    step: int = 0
    seconds: float = 0.0
    horizon: int | None = None
    pace: float = 0.0
    """Recent seconds per step."""
    cuts: int = 0
    patient_since: int = 0
    """The step of the last gain on val, or of the last cut."""

    def __post_init__(self) -> None:
        if self.settings.minutes is None:
            self.horizon = self.settings.horizon or self._steps

    @property
    def spent(self) -> float:
        """From 0 to 1."""
        if self.settings.minutes is None:
            return self.step / self._steps
        return 1.0 if self.step == self.horizon else min(1.0, self.seconds / (60 * self.settings.minutes))

    @property
    def in_first_half(self) -> bool:
        """It depends on the steps alone, so that a timed run can be repeated."""
        return self.horizon is None or 2 * self.step < self.horizon

    @property
    def rate(self) -> float:
        """The next step's learning rate."""
        settings, plateau = self.settings, self.settings.plateau
        if settings.schedule == "plateau":
            first = self.step < plateau.first_epochs * self.steps_per_epoch
            return plateau.first_rate if first else settings.learning_rate * plateau.factor**self.cuts
        decay = 1.0 if self.horizon is None else min(1.0, max(0.0, 2 - 2 * self.step / self.horizon))
        return settings.learning_rate * min(1.0, (self.step + 1) / WARM_UP_STEPS) * decay

    def record_step(self, seconds: float) -> None:
        """Count a step that took `seconds`."""
        self.step += 1
        self.seconds += seconds
        self.pace += (seconds - self.pace) / min(self.step, 20)
        if self.horizon is None and self.settings.minutes is not None:
            steps_left = (60 * self.settings.minutes - self.seconds) / self.pace
            if steps_left <= self.step + 1:
                self.horizon = 2 * self.step

    def record_validation(self, seconds: float, *, gained: bool) -> None:
        """Count a val score that took `seconds`, and whether it was the best so far."""
        self.seconds += seconds
        if gained:
            self.patient_since = self.step
        elif self.step - self.patient_since >= self.settings.plateau.patience_epochs * self.steps_per_epoch:
            self.cuts, self.patient_since = self.cuts + 1, self.step

    @property
    def _steps(self) -> int:
        return math.ceil(self.settings.epochs * self.steps_per_epoch) if self.settings.epochs else self.settings.steps
