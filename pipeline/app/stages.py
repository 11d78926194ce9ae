"""The stages of `dvc.yaml`. They read and write files under the current folder, and use no catalog or server."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.app.layout import (
    CANDIDATE,
    CHECKPOINTS_VARIABLE,
    DATA,
    EXPORTED,
    INCUMBENTS,
    INT8,
    INT8_TRIALS,
    MATCHER,
    REPORTS,
    RUNTIMES,
    TEACHER,
    TRAINED,
    UNLABELLED,
    WARM_START,
    WEIGHTS_FILE,
)
from pipeline.core.progress import Progress
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.core.settings.runtime import FleetRuntime
from pipeline.core.splits import Split
from pipeline.core.workspace import Workspace
from pipeline.datasets.versions import load_samples
from pipeline.inference.bundle import MATCHER_FILE, Bundle, Lineage

if TYPE_CHECKING:
    from pipeline.training.job import Trained

LINEAGE = TRAINED / "lineage.json"


def train(workspace: Workspace, progress: Progress) -> None:
    """Fit weights to the train split."""
    checkpoints = Path(os.environ.get(CHECKPOINTS_VARIABLE) or workspace.state / "checkpoints")
    if trained := train_in(Path(), *load_samples(DATA), workspace.params, checkpoints, progress):
        LINEAGE.write_text(trained.lineage.model_dump_json())
        trained.checkpoint.unlink()


def train_in(
    root: Path,
    dataset: str,
    samples: Sequence[Sample],
    params: Params,
    checkpoints: Path,
    progress: Progress,
    until: float = 1.0,
) -> "Trained | None":
    """A tournament's entrants train through this too, so that the stage finds a winner's checkpoint."""
    from pipeline.app.unlabelled import load_unlabelled
    from pipeline.training.job import train_weights

    return train_weights(
        samples,
        params,
        weights=root / TRAINED / WEIGHTS_FILE,
        reports=root / REPORTS / "train",
        checkpoints=checkpoints,
        warm_start=root / WARM_START / WEIGHTS_FILE if params.train.warm_start else None,
        teacher=root / TEACHER,
        unlabelled=load_unlabelled(root / UNLABELLED),
        dataset=dataset,
        until=until,
        progress=progress,
    )


def export(workspace: Workspace, progress: Progress) -> None:
    """Turn the weights into a bundle."""
    from pipeline.training.export import export_bundle

    lineage = Lineage.model_validate_json(LINEAGE.read_bytes())
    bundle = export_bundle(TRAINED / WEIGHTS_FILE, workspace.params.preprocessing, lineage, EXPORTED)
    if (MATCHER / MATCHER_FILE).exists():
        bundle.with_extra(MATCHER_FILE, (MATCHER / MATCHER_FILE).read_bytes(), EXPORTED)


def sweep(workspace: Workspace, progress: Progress) -> None:
    """Choose the bundle's thresholds on the val split."""
    from pipeline.evaluation.stages import sweep_bundle

    sweep_bundle(Bundle.open(EXPORTED), _samples("val"), workspace.params, CANDIDATE, REPORTS / "sweep", progress)


def quantise(workspace: Workspace, progress: Progress) -> None:
    """Try an INT8 bundle in the runtime of each fleet that asks for one."""
    trials = {}
    for runtime in sorted({fleet.runtime for fleet in _runtimes().values() if fleet.int8}):
        from pipeline.training.int8 import try_int8  # slow to import, and most sites never need it

        candidate, samples = Bundle.open(CANDIDATE), load_samples(DATA)[1]
        outputs = INT8 / runtime / "bundle", INT8 / runtime / "sweep"
        trial = try_int8(candidate, REPORTS / "sweep", samples, workspace.params, runtime, *outputs, progress)
        trials[runtime] = asdict(trial)
    INT8.mkdir(parents=True, exist_ok=True)
    INT8_TRIALS.write_text(json.dumps(trials, indent=1) + "\n")


def gate(workspace: Workspace, progress: Progress) -> None:
    """Judge each fleet's candidate against its champion on the test split, unless this is a DVC experiment."""
    from pipeline.evaluation.stages import Contest, gate_bundles

    (REPORTS / "gate").mkdir(parents=True, exist_ok=True)
    # Choosing among experiments by their test scores would wear the test set out.
    fleets = [] if "DVC_EXP_BASELINE_REV" in os.environ else sorted(INCUMBENTS.iterdir())
    runtimes, contests = _runtimes(), []
    for fleet in fleets:
        devices = runtimes.get(fleet.name, FleetRuntime())
        int8 = INT8 / devices.runtime / "bundle"
        contest = Contest(
            fleet.name,
            candidate=Bundle.open(int8 if devices.int8 and int8.exists() else CANDIDATE),
            incumbent=Bundle.open(fleet / "champion"),
            earlier=Bundle.open(fleet / "earlier") if (fleet / "earlier").exists() else None,
            plants=json.loads((fleet / "plants.json").read_bytes()),
            devices=devices,
        )
        contests.append(contest)
    samples = _samples("test") if contests else []
    verdicts = gate_bundles(contests, samples, workspace.params, REPORTS / "gate", progress)
    summary = {verdict.fleet: verdict.model_dump(include={"verdict", "before", "after"}) for verdict in verdicts}
    (REPORTS / "gate.json").write_text(json.dumps(summary, indent=1) + "\n")


def _runtimes() -> dict[str, FleetRuntime]:
    stated = json.loads(RUNTIMES.read_bytes()) if RUNTIMES.exists() else {}
    return {fleet: FleetRuntime.model_validate(fields) for fleet, fields in stated.items()}


def _samples(split: Split) -> list[Sample]:
    return [sample for sample in load_samples(DATA)[1] if sample.split == split]
