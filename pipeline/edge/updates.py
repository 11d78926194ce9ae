"""Bringing the device's stored models in line with what its hub has signed."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass, field

from tuf.api.metadata import TargetFile  # type: ignore[attr-defined]
from tuf.ngclient.updater import Updater

from pipeline.core.errors import UserError
from pipeline.core.messages import Offer, Role, Trial, target_path
from pipeline.core.settings.runtime import RuntimeName
from pipeline.edge.client import HubClient
from pipeline.edge.state import DeviceFolder, Identity
from pipeline.inference.bundle import MANIFEST_FILE, Bundle


@dataclass(frozen=True)
class _Signed:
    """A bundle as the verified metadata describes it."""

    model: str
    offer: Offer
    targets: dict[str, TargetFile]


@dataclass
class Updates:
    """Whatever fails, and wherever the process is killed, `state.json` names models that passed every check."""

    folder: DeviceFolder
    identity: Identity
    client: HubClient
    unusable: dict[str, str] = field(default_factory=dict)
    """Verified models that failed their self-test. They would only fail again, so they wait for a restart."""

    def check(self, loaded: Collection[str]) -> None:
        """Poll once, and install what is signed for this device. A pin holds only while some model is `loaded`."""
        state = self.folder.read()
        if state.pinned and loaded:
            return
        # One folder per enrolment: a new token brings its own root, and may be another hub's.
        metadata = self.folder.root / "metadata" / self.identity.token_hash[:16]
        updater = Updater(str(metadata), "/metadata/", fetcher=self.client, bootstrap=self.identity.root.encode())
        champion, candidate = self._signed(updater, "champion"), self._signed(updater, "candidate")
        if champion is None:
            raise UserError(f"The hub has published nothing for fleet {self.identity.fleet}.")
        offered = {signed.model for signed in (champion, candidate) if signed}
        self.unusable = {model: cause for model, cause in self.unusable.items() if model in offered}
        if candidate and self.identity.name not in candidate.offer.devices:
            candidate = None
        if state.trial and state.trial.candidate not in (champion.model, candidate and candidate.model):
            with self.folder.change() as state:  # first, so that no failure below can delay a rollback
                state.trial = None
        try:
            self._take_champion(champion, loaded)
            if candidate:
                self._take_candidate(candidate, loaded)
        finally:
            self._tidy(offered)
        shutil.rmtree(self.folder.downloads, ignore_errors=True)

    def _signed(self, updater: Updater, role: Role) -> _Signed | None:
        manifest = updater.get_targetinfo(target_path(self.identity.fleet, role, MANIFEST_FILE))
        if manifest is None:
            return None
        offer = Offer.model_validate(manifest.custom)
        found = {file: updater.get_targetinfo(target_path(self.identity.fleet, role, file)) for file in offer.files}
        return _Signed(manifest.hashes["sha256"], offer, {file: target for file, target in found.items() if target})

    def _take_champion(self, champion: _Signed, loaded: Collection[str]) -> None:
        state, model, offer = self.folder.read(), champion.model, champion.offer
        if model not in loaded:
            # Under the runtime that works today: a new one that is not installed must not stop a rollback.
            self._prepare(champion, state.runtime if loaded else offer.runtime, refuse_failed=bool(loaded))
        if model != state.current or state.previous in offer.barred or not loaded:
            with self.folder.change() as state:
                if not (state.pinned and loaded):
                    earlier = (
                        old for old in (state.current, state.previous) if old not in (None, model, *offer.barred)
                    )
                    state.current, state.previous, state.pinned = model, next(earlier, None), False
                    state.trial = None
                    state.failed.pop(model, None)
                    state.runtime = state.runtime if loaded else offer.runtime
        if offer.runtime != state.runtime:
            self.folder.load(model, 1, offer.runtime)
            with self.folder.change() as state:
                state.runtime = offer.runtime

    def _take_candidate(self, candidate: _Signed, loaded: Collection[str]) -> None:
        trial = Trial(stage=candidate.offer.stage, candidate=candidate.model, serving=candidate.offer.serving)
        state = self.folder.read()
        if candidate.model not in loaded:
            if candidate.model not in (state.on_probation, *state.failed, *self.unusable):
                with self.folder.change() as state:
                    state.on_probation, state.deaths = candidate.model, 0
            self._prepare(candidate, state.runtime, refuse_failed=True)
        if trial != state.trial:
            with self.folder.change() as state:
                if not state.pinned and candidate.model not in state.failed:
                    state.trial = trial

    def _prepare(self, signed: _Signed, runtime: RuntimeName, *, refuse_failed: bool) -> None:
        """Download, verify and self-test a model."""
        model, failed = signed.model, self.folder.read().failed
        if refuse_failed and model in failed:
            raise UserError(f"Model {model[:12]} failed here; `helmetloop edge resume` retries it: {failed[model]}")
        if model in self.unusable:
            raise UserError(self.unusable[model])
        files = None
        try:
            self.folder.open_bundle(model)
        except UserError:
            downloads = self.folder.downloads
            files = {file: self.client.download(target, downloads) for file, target in signed.targets.items()}
        try:
            if files:
                Bundle.save(self.folder.bundles / model, files)
            self.folder.load(model, 1, runtime)
        except UserError as error:
            self.unusable = self.unusable | {model: str(error)}
            raise

    def _tidy(self, offered: set[str]) -> None:
        """A candidate stays on disk between the shadow and this device's wave."""
        state = self.folder.read()
        keep = {state.current, state.previous, state.serving, *offered}
        for bundle in self.folder.bundles.glob("*"):
            if bundle.name not in keep:
                shutil.rmtree(bundle)
        if state.failed.keys() - offered:
            with self.folder.change() as state:
                state.failed = {model: cause for model, cause in state.failed.items() if model in offered}
