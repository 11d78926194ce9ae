"""The stages of `dvc.yaml`. They read and write files under the current folder, and use no catalog or server."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from pipeline.app.layout import (
    CANDIDATE,
    CHECKPOINTS_VARIABLE,
    DATA,
    EXPORTED,
    INCUMBENTS,
    REPORTS,
    TRAINED,
    WARM_START,
    WEIGHTS_FILE,
)
from pipeline.core.samples import Sample
from pipeline.core.splits import Split
from pipeline.core.workspace import Workspace
from pipeline.datasets.versions import load_samples
from pipeline.inference.bundle import Bundle, Lineage

Progress = Callable[[float, float], None]
LINEAGE = TRAINED / "lineage.json"


def train(workspace: Workspace, progress: Progress) -> None:
    """Fit weights to the train split."""
    from pipeline.training.job import train_weights

    dataset, samples = load_samples(DATA)
    trained = train_weights(
        samples,
        workspace.params,
        weights=TRAINED / WEIGHTS_FILE,
        reports=REPORTS / "train",
        checkpoints=Path(os.environ.get(CHECKPOINTS_VARIABLE) or workspace.state / "checkpoints"),
        warm_start=WARM_START / WEIGHTS_FILE if workspace.params.train.warm_start else None,
        dataset=dataset,
        progress=progress,
    )
    if trained:
        LINEAGE.write_text(trained.lineage.model_dump_json())
        trained.checkpoint.unlink()


def export(workspace: Workspace, progress: Progress) -> None:
    """Turn the weights into a bundle."""
    from pipeline.training.export import export_bundle

    lineage = Lineage.model_validate_json(LINEAGE.read_bytes())
    export_bundle(TRAINED / WEIGHTS_FILE, workspace.params.preprocessing, lineage, EXPORTED)


def sweep(workspace: Workspace, progress: Progress) -> None:
    """Choose the bundle's thresholds on the val split."""
    from pipeline.evaluation.stages import sweep_bundle

    sweep_bundle(Bundle.open(EXPORTED), _samples("val"), workspace.params, CANDIDATE, REPORTS / "sweep", progress)


def gate(workspace: Workspace, progress: Progress) -> None:
    """Judge the candidate against each fleet's champion on the test split, unless this is a DVC experiment."""
    from pipeline.evaluation.stages import gate_bundles

    (REPORTS / "gate").mkdir(parents=True, exist_ok=True)
    # Choosing among experiments by their test scores would wear the test set out.
    fleets = [] if "DVC_EXP_BASELINE_REV" in os.environ else sorted(INCUMBENTS.iterdir())
    samples, summary = _samples("test"), {}
    for fleet in fleets:
        verdict = gate_bundles(
            Bundle.open(CANDIDATE),
            Bundle.open(fleet / "champion"),
            samples,
            workspace.params,
            fleet.name,
            REPORTS / "gate" / fleet.name,
            earlier=Bundle.open(fleet / "earlier") if (fleet / "earlier").exists() else None,
            plants=json.loads((fleet / "plants.json").read_bytes()),
            progress=progress,
        )
        summary[fleet.name] = verdict.model_dump(include={"verdict", "before", "after"})
    (REPORTS / "gate.json").write_text(json.dumps(summary, indent=1) + "\n")


def _samples(split: Split) -> list[Sample]:
    return [sample for sample in load_samples(DATA)[1] if sample.split == split]
