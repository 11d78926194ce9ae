"""Training several presets under one budget, and sending each fleet's best to the gate."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml

from pipeline.app.entrants import Entrant, read_entrants, score_bundles
from pipeline.app.layout import DATA, INCUMBENTS, WARM_START
from pipeline.app.retrain_inputs import Inputs
from pipeline.app.starts import write_starts
from pipeline.core.errors import UserError
from pipeline.core.files import canonical_json, hash_bytes, write_atomically
from pipeline.core.progress import Progress
from pipeline.core.samples import Sample, draw_from
from pipeline.datasets.programs import dvc, git
from pipeline.datasets.repository import checkout, commit_files
from pipeline.datasets.versions import load_samples
from pipeline.release.entrant_runs import record_entrant
from pipeline.store.store import Store
from pipeline.training.standings import Limit, Standings

log = logging.getLogger("helmetloop")

VAL_FRAMES = 1000
STANDINGS_FILE, FINISHED_FILE = "standings.json", "finished"


class Tournament:
    """The caller holds the retrain lease. After a kill, the same labels and settings go on where it stopped."""

    def __init__(self, store: Store, inputs: Inputs) -> None:
        self._store, self._inputs, workspace = store, inputs, store.workspace
        self._entrants, site = read_entrants(workspace.root / "params.yaml"), workspace.site
        self._limits = {
            fleet: Limit(devices.runtime, devices.latency_ms or workspace.params.budgets.latency_ms)
            for fleet, devices in zip(site.fleets, map(site.runtime_of, site.fleets), strict=True)
        }
        self.id = hash_bytes(canonical_json([inputs.dataset, workspace.params.model_dump(mode="json"), self._limits]))
        self._runs = workspace.state / "runs"
        self._folder = self._runs / "tournaments" / self.id

    @property
    def was_held(self) -> bool:
        """Whether the last tournament had these labels and settings, no failure, and a winner for every fleet."""
        return (self._folder / FINISHED_FILE).exists()

    def play(self) -> Standings:
        """Train in rounds, and after each drop the weakest. No test frame is looked at."""
        for other in set(self._folder.parent.glob("*")) - {self._folder}:
            shutil.rmtree(other)
        saved = self._folder / STANDINGS_FILE
        standings = Standings(contenders={fleet: list(self._entrants) for fleet in self._limits})
        if saved.exists():
            standings = Standings.model_validate_json(saved.read_bytes())
        with self._scratch() as scratch:
            checkout(self._store.workspace, self._inputs.commit, Path(scratch, "checkout"))
            samples = [sample for sample in load_samples(Path(scratch, "checkout", DATA))[1] if sample.split != "test"]
            val = draw_from(samples, "val", VAL_FRAMES)
            if not any(label in self._store.workspace.params.classes for s in val for label in s.truth.labels):
                raise UserError("No val frame has a box, so there is nothing to choose on. Label more frames.")
            for share in sorted({*self._store.workspace.params.tournament.cuts, 1.0}):
                if share > standings.share:
                    self._round(standings, share, samples, val, Path(scratch))
                    write_atomically(saved, standings.model_dump_json().encode())
                self._record(standings)
        return standings

    def judge(self, standings: Standings, build: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
        """Send each winner through `build`, a retrain of a commit, with only the fleets that it won."""
        fleets: dict[str, Any] = {
            fleet: {"winner": None, "reason": f"No entrant trained and took at most {limit.latency_ms:g} ms a frame."}
            for fleet, limit in self._limits.items()
        }
        for name in standings.alive:
            won = [fleet for fleet, names in standings.contenders.items() if name in names]
            log.info("%s won %s, and goes to the gate", name, ", ".join(won))
            commit = self._commit(self._entrants[name], won)
            # The `train` stage finds this checkpoint finished, so it yields the very weights that won.
            shutil.copytree(self._folder / name, self._runs / "checkpoints", dirs_exist_ok=True)
            built = build(commit)
            fleets |= {fleet: {"winner": name, "commit": built["commit"]} | built["fleets"][fleet] for fleet in won}
        shutil.rmtree(self._folder)
        if all(standings.contenders.values()) and not standings.failures:  # else a busy hub may be to blame
            write_atomically(self._folder / FINISHED_FILE, b"")
        return {"tournament": self.id, "entrants": self._summaries(standings), "fleets": fleets}

    def _round(
        self, standings: Standings, share: float, samples: Sequence[Sample], val: Sequence[Sample], scratch: Path
    ) -> None:
        bundles, dataset = {}, self._inputs.dataset
        for name in standings.alive:
            entrant, folder = self._entrants[name], scratch / "entrants" / name
            if not folder.exists():
                write_starts(self._store, dataset, entrant.params, folder)
            try:
                bundles[name] = entrant.train(samples, dataset, folder, self._folder / name, share, _tenths(name))
            except UserError as error:
                log.warning("%s is out: %s", name, error)
                standings.failures[name] = str(error)
        scores = score_bundles(bundles, val, {limit.runtime for limit in self._limits.values()}, share)
        standings.close_round(share, scores, self._limits)
        for name, score in scores.items():
            log.info("%s has AP50 %.3f on val: %s", name, score.ap50, standings.outcome(name, self._limits))

    def _record(self, standings: Standings) -> None:
        for name, entrant in self._entrants.items():
            tags = {"tournament": self.id, "dataset": self._inputs.dataset}
            scores, outcome = standings.scores.get(name, []), standings.outcome(name, self._limits)
            record_entrant(self._store, name, tags, entrant.params, scores, outcome)

    def _summaries(self, standings: Standings) -> dict[str, Any]:
        return {
            name: {"outcome": standings.outcome(name, self._limits)}
            | (standings.scores[name][-1].model_dump(exclude={"share"}) if name in standings.scores else {})
            for name in self._entrants
        }

    def _commit(self, entrant: Entrant, fleets: Sequence[str]) -> str:
        """The inputs with the winner's settings, starts and fleets. The workspace's own branch and files stay."""
        workspace = self._store.workspace
        with self._scratch() as scratch:
            folder = Path(scratch)
            checkout(workspace, self._inputs.commit, folder)
            write_atomically(folder / "params.yaml", yaml.safe_dump(entrant.written, sort_keys=False).encode())
            write_starts(self._store, self._inputs.dataset, entrant.params, folder)
            for other in self._limits.keys() - fleets:
                shutil.rmtree(folder / INCUMBENTS / other)
            pointers = [f"{WARM_START}.dvc", f"{INCUMBENTS}.dvc"]
            dvc(folder, "add", "--", WARM_START, INCUMBENTS)
            dvc(folder, "push", "--", *pointers)
            commit_files(folder, ["params.yaml", *pointers], f"Enter {entrant.name}, which won a tournament")
            commit = git(folder, "rev-parse", "HEAD")
            git(workspace.root, "fetch", "--quiet", "--", folder, f"HEAD:refs/helmetloop/winners/{commit}")
        return commit

    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        """It holds frames, so it lies where a retrain or an erasure clears what a killed run left."""
        shutil.rmtree(self._runs / "checkouts", ignore_errors=True)
        (self._runs / "checkouts").mkdir(parents=True)
        return tempfile.TemporaryDirectory(dir=self._runs / "checkouts")


def _tenths(name: str) -> Progress:
    logged = -1

    def report(done: float, total: float) -> None:
        nonlocal logged
        if logged < (logged := int(10 * done / total)):
            log.info("Training %s: %d%% of its budget", name, 100 * done / total)

    return report
