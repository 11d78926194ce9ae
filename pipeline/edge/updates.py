"""Bringing the device's stored model in line with what its hub has signed."""

import shutil
from dataclasses import dataclass, field

from tuf.api.metadata import TargetFile  # type: ignore[attr-defined]
from tuf.ngclient.updater import Updater

from pipeline.core.errors import UserError
from pipeline.core.messages import champion_target
from pipeline.edge.client import HubClient
from pipeline.edge.state import DeviceFolder, Identity
from pipeline.inference.bundle import BUNDLE_FILES, MANIFEST_FILE, Bundle


@dataclass
class Updates:
    """Whatever fails, and wherever the process is killed, `state.json` names a model that passed every check."""

    folder: DeviceFolder
    identity: Identity
    client: HubClient
    _unusable: dict[str, str] = field(default_factory=dict)

    def check(self, running: str | None) -> None:
        """Poll once, and install the fleet's champion unless it is `running`. A pin holds only a model that runs."""
        state = self.folder.read()
        if state.pinned and running:
            return
        targets = self._signed_targets()
        model = targets[MANIFEST_FILE].hashes["sha256"]
        barred = targets[MANIFEST_FILE].custom["barred"]
        if model != running:
            self._prepare(model, targets)
        elif model == state.current and state.previous not in barred:
            return
        with self.folder.change() as state:
            if not (state.pinned and running):
                fallbacks = (old for old in (state.current, state.previous) if old and old not in (model, *barred))
                state.current, state.previous, state.pinned = model, next(fallbacks, None), False
        self._tidy(keep={state.current, state.previous})

    def _signed_targets(self) -> dict[str, TargetFile]:
        # One folder per enrolment: a new token brings its own root, and may be another hub's.
        metadata = self.folder.root / "metadata" / self.identity.token_hash[:16]
        updater = Updater(str(metadata), "/metadata/", fetcher=self.client, bootstrap=self.identity.root.encode())
        targets = {}
        for file in BUNDLE_FILES:
            target = updater.get_targetinfo(champion_target(self.identity.fleet, file))
            if target is None:
                raise UserError(f"The hub has published nothing for fleet {self.identity.fleet}.")
            targets[file] = target
        return targets

    def _prepare(self, model: str, targets: dict[str, TargetFile]) -> None:
        if model in self._unusable:  # verified bytes that failed here would only fail again, at every poll
            raise UserError(self._unusable[model])
        files = None
        try:
            self.folder.open_bundle(model)
        except UserError:
            files = {file: self.client.download(target, self.folder.downloads) for file, target in targets.items()}
        try:
            if files:
                Bundle.save(self.folder.bundles / model, files)
            self.folder.load(model, threads=1)
        except UserError as error:
            self._unusable[model] = str(error)
            state = self.folder.read()
            self._tidy(keep={state.current, state.previous})
            raise

    def _tidy(self, keep: set[str | None]) -> None:
        shutil.rmtree(self.folder.downloads, ignore_errors=True)
        for bundle in self.folder.bundles.iterdir():
            if bundle.name not in keep:
                shutil.rmtree(bundle)
