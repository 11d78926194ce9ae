"""Keeping the loaded models in line with the device's state, and leaving a model that fails."""

import time
from contextlib import suppress
from dataclasses import dataclass

from pipeline.core.errors import UserError
from pipeline.edge.comparison import Contest, examine
from pipeline.edge.runtime import Failure, Runtime, log
from pipeline.edge.state import DeviceFolder, State
from pipeline.inference.detector import Detector


@dataclass
class Serving:
    """One thread calls `follow`, several times a second."""

    folder: DeviceFolder
    runtime: Runtime
    threads: int
    retry_seconds: float
    _retry_at: float = 0.0
    _unloadable: State | None = None

    def follow(self) -> None:
        """Load what the state names: after a start, an update, a new stage, a failure or `edge rollback`."""
        running = self.runtime.running
        if running and (failure := running.failure):
            running.failure = None
            self._revert(running.id, failure)
        state = self.folder.read()
        if state.current is None or (state == self._unloadable and time.monotonic() < self._retry_at):
            return
        try:
            self._load_as_named(state, state.current)
            self.runtime.set_problem("Stored model", None)
        except UserError as error:
            # The state stays as it is: the next poll may mend the files, and the fault may be a passing one.
            self.runtime.set_problem("Stored model", str(error))
            self._unloadable, self._retry_at = state, time.monotonic() + self.retry_seconds
            self._load_any(state)

    def _load_as_named(self, state: State, champion: str) -> None:
        running, trial = self.runtime.running, state.trial
        if running and running.id == state.serving and running.detector.runtime == state.runtime:
            contest = running.contest
            if trial == (contest.trial if contest else None):
                return
        if trial is None:
            self.runtime.swap(self._detector(champion, state))
            return
        serving, beside = (trial.candidate, champion) if trial.serving else (champion, trial.candidate)
        self.runtime.swap(self._detector(serving, state), Contest(trial, self._detector(beside, state)))

    def _load_any(self, state: State) -> None:
        """The best model that loads, alone. One that runs already is better than none."""
        for model in filter(None, (state.serving, state.current, state.previous)):
            if model == self.runtime.model:
                return
            with suppress(UserError):
                self.runtime.swap(self._detector(model, state))
                return

    def _revert(self, model: str, failure: Failure) -> None:
        state = self.folder.read()
        fallback = state.fallback
        if model != state.serving or fallback is None:
            return
        try:
            examine(self.folder.load(fallback, self.threads, state.runtime), failure.look, failure.plant)
        except Exception:  # the fault is the frame's or the machine's, and going back would mend nothing
            return
        log.warning("Model %s fails here, so this device goes back to %s.", model[:12], fallback[:12])
        self.folder.give_up(model, failure.error)

    def _detector(self, model: str, state: State) -> Detector:
        loaded = self.runtime.loaded.get(model)
        if loaded and loaded.runtime == state.runtime:
            return loaded
        return self.folder.load(model, self.threads, state.runtime)
