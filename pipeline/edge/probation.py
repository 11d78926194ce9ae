"""Noticing a candidate that kills the agent, as by using up its memory. Only the next start can see that."""

import time
from dataclasses import dataclass

from pipeline.edge.state import DeviceFolder

MAX_DEATHS = 3
PROBATION_SECONDS = 60


@dataclass
class Probation:
    """An update puts a candidate on probation before it first runs. Surviving a minute or a clean stop ends that."""

    folder: DeviceFolder
    _since: float | None = None

    def count_start(self) -> None:
        """Call once, before any model is loaded."""
        state = self.folder.read()
        if state.on_probation is None and state.trial is None:
            return
        with self.folder.change() as state:
            if state.on_probation is None:
                state.on_probation = state.trial.candidate if state.trial else None
                return
            state.deaths += 1
            if state.deaths >= MAX_DEATHS:
                state.failed[state.on_probation] = f"the agent died {MAX_DEATHS} times in a row soon after loading it"
                state.trial, state.on_probation, state.deaths = None, None, 0

    def review(self, *, stopping: bool = False) -> None:
        """Call now and then, and at a clean stop."""
        if self.folder.read().on_probation is None:
            return
        self._since = self._since or time.monotonic()
        if stopping or time.monotonic() - self._since > PROBATION_SECONDS:
            self._since = None
            with self.folder.change() as state:
                state.on_probation, state.deaths = None, 0
