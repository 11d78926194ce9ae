"""What a device keeps on disk. The agent and `edge rollback` share it, so every change takes a lock."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, Field

from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.messages import Digest, Secret, Trial, Welcome
from pipeline.core.settings.runtime import DEFAULT_RUNTIME, RuntimeName
from pipeline.inference.bundle import Bundle
from pipeline.inference.detector import Detector

FORMAT = 1


class Identity(Welcome):
    """Who the device is to its hub, and the root that it pinned."""

    hub: str
    credential: Secret
    token_hash: Digest


class State(BaseModel):
    """`state.json`. Replacing this one file is what switches models."""

    format: int = FORMAT
    identity: Identity | None = None
    enrolment_seed: str | None = Field(None, repr=False, description="Lets an interrupted enrolment be repeated.")
    current: Digest | None = None
    previous: Digest | None = None
    trial: Trial | None = Field(None, description="A candidate that runs beside `current`, or in its place.")
    runtime: RuntimeName = DEFAULT_RUNTIME
    failed: dict[Digest, str] = Field(default_factory=dict, description="Models that it left by itself, and why.")
    on_probation: Digest | None = None
    deaths: int = Field(0, description="How often in a row the agent died with that candidate on probation.")
    pinned: bool = False

    @property
    def serving(self) -> str | None:
        """The model whose detections count."""
        return self.trial.candidate if self.trial and self.trial.serving else self.current

    def step_back(self) -> None:
        """Make the model before the serving one serve."""
        if self.serving == self.current:
            self.current, self.previous = self.previous, None
        self.trial = None

    @property
    def fallback(self) -> str | None:
        """The model that `step_back` would serve."""
        return self.previous if self.serving == self.current else self.current


@dataclass(frozen=True)
class DeviceFolder:
    """The folder given as `--state`."""

    root: Path

    @property
    def bundles(self) -> Path:
        """Verified bundles, each in a folder named by its id."""
        return self.root / "bundles"

    @property
    def downloads(self) -> Path:
        """Files that are not verified yet."""
        return self.root / "downloads"

    def read(self) -> State:
        """The state, which is empty on a new device."""
        path = self.root / "state.json"
        if not path.exists():
            return State()
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] > FORMAT:
                raise UserError(f"{path} has format {fields['format']}; upgrade helmetloop to open it.")
            return State.model_validate(fields)
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path} is damaged. Delete it and enrol the device again.") from None

    @contextmanager
    def change(self) -> Iterator[State]:
        """Yield the state and save what the block makes of it."""
        self.require_owner()
        with FileLock(self.root / "state.lock"):
            state = self.read()
            yield state
            write_atomically(self.root / "state.json", state.model_dump_json(indent=1).encode(), private=True)

    def open_bundle(self, model: str) -> Bundle:
        """A stored bundle, checked against the id that was signed."""
        bundle = Bundle.open(self.bundles / model)
        if bundle.id != model:
            raise UserError(f"{bundle.folder} was changed after it was verified.")
        return bundle

    def load(self, model: str, threads: int, runtime: RuntimeName = DEFAULT_RUNTIME) -> Detector:
        """A stored model, checked and self-tested."""
        detector = Detector(self.open_bundle(model), threads, runtime)
        try:
            detector.self_test()
        except UserError:
            raise
        except Exception as error:  # a runtime's errors share no base class
            raise UserError(f"Model {model[:12]} cannot run its self-test: {error}") from None
        return detector

    def roll_back(self) -> State:
        """Go back to the previous model and take no update until `resume`. A running agent follows within a second."""
        self._require_enrolled()
        with self.change() as state:
            if state.pinned:
                raise UserError("This device is rolled back already. `helmetloop edge resume` ends the pin.")
            if state.fallback is None:
                raise UserError("This device has no earlier model. On the hub, run `helmetloop release rollback`.")
            self.load(state.fallback, 1, state.runtime)
            state.step_back()
            state.pinned = True
        return state

    def give_up(self, model: str, cause: str) -> None:
        """Leave a serving model that fails here, and do not take it again until `resume`."""
        with self.change() as state:
            if state.serving == model and state.fallback:
                state.step_back()
                state.failed[model] = cause

    def resume(self) -> State:
        """Follow the hub again, even to a model that failed here."""
        self._require_enrolled()
        with self.change() as state:
            state.pinned, state.failed = False, {}
        return state

    def require_owner(self) -> None:
        """Refuse other users: after a change under `sudo`, the agent could no longer read its own state."""
        if (owner := self.root.stat().st_uid) != os.geteuid():
            raise UserError(f"{self.root} belongs to user {owner}. Run the command with `sudo -u '#{owner}'`.")

    def _require_enrolled(self) -> None:
        if self.read().identity is None:
            raise UserError(f"{self.root} holds no enrolled device. Give the --state folder of `helmetloop edge run`.")
