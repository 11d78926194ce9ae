"""How long a run lasts, and its learning rate along the way."""

from dataclasses import dataclass

from pipeline.core.settings.training import TrainSettings

WARM_UP_STEPS = 20


@dataclass
class Budget:
    """The rate holds for the first half of the horizon, then falls to 0.

    A timed run learns its horizon at the halfway point, before the rate depends on it. So a run with the same
    `steps` and `horizon` repeats it exactly.
    """

    settings: TrainSettings
    step: int = 0
    seconds: float = 0.0
    horizon: int | None = None
    pace: float = 0.0
    """Recent seconds per step."""

    def __post_init__(self) -> None:
        if self.settings.minutes is None:
            self.horizon = self.settings.horizon or self.settings.steps

    @property
    def spent(self) -> float:
        """From 0 to 1."""
        if self.settings.minutes is None:
            return self.step / self.settings.steps
        return 1.0 if self.step == self.horizon else min(1.0, self.seconds / (60 * self.settings.minutes))

    @property
    def rate(self) -> float:
        """The next step's share of the full learning rate."""
        decay = 1.0 if self.horizon is None else min(1.0, max(0.0, 2 - 2 * self.step / self.horizon))
        return min(1.0, (self.step + 1) / WARM_UP_STEPS) * decay

    def record_step(self, seconds: float) -> None:
        """Count a step that took `seconds`."""
        self.step += 1
        self.seconds += seconds
        self.pace += (seconds - self.pace) / min(self.step, 50)
        if self.horizon is None and self.settings.minutes is not None:
            steps_left = (60 * self.settings.minutes - self.seconds) / self.pace
            if steps_left <= self.step + 1:
                self.horizon = 2 * self.step
