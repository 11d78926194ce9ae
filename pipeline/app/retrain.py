"""From a recorded commit to registered candidates, in a checkout of its own."""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pipeline.app.layout import (
    CANDIDATE,
    CHECKPOINTS_VARIABLE,
    INT8,
    INT8_TRIALS,
    REPORTS,
    STAGE_PREFIX,
    TRAINED,
    WEIGHTS_FILE,
)
from pipeline.core.workspace import Workspace
from pipeline.datasets.programs import dvc, dvc_lines, git
from pipeline.datasets.repository import checkout, commit_files
from pipeline.evaluation.verdict import Verdict
from pipeline.inference.bundle import Bundle
from pipeline.release.registry import register_candidate
from pipeline.store.store import Store

log = logging.getLogger("helmetloop")

WORST_FIRST = ("fail", "inconclusive", "pass")
RESULTS = ("dvc.lock", "reports/gate.json")


def build_candidate(store: Store, commit: str, elsewhere: Callable[[Path], None] | None = None) -> dict[str, Any]:
    """Run `dvc repro` at `commit`, then tag each judged bundle `model-<id>` and register it.

    The caller holds the retrain lease. After a kill, DVC's run cache restores the finished stages,
    and training resumes from its checkpoint. `elsewhere` has another machine do the `dvc repro` of a checkout.
    """
    runs = store.workspace.state / "runs"
    shutil.rmtree(runs / "checkouts", ignore_errors=True)  # of killed runs
    (runs / "checkouts").mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=runs / "checkouts") as scratch:
        folder = Path(scratch)
        checkout(store.workspace, commit, folder)
        (folder / "dvc.lock").unlink(missing_ok=True)  # an experiment's would pass its empty gate off as done
        if elsewhere:
            elsewhere(folder)
        else:
            reproduce(folder, runs / "checkpoints")
        shutil.rmtree(runs / "checkpoints", ignore_errors=True)

        verdicts = [Verdict.read(fleet) for fleet in sorted((folder / REPORTS / "gate").iterdir())]
        judged = {verdict.candidate for verdict in verdicts}
        built = map(Bundle.open, [folder / CANDIDATE, *sorted((folder / INT8).glob("*/bundle"))])
        bundles = list({bundle.id: bundle for bundle in built if bundle.id in judged}.values())
        result = _publish_results(store.workspace, folder, bundles)
        registered = [_register(store, folder, bundle, result, verdicts) for bundle in bundles]
        trials = json.loads((folder / INT8_TRIALS).read_bytes()) if (folder / INT8_TRIALS).exists() else {}
    fleets = {
        verdict.fleet: {"model": verdict.candidate}
        | verdict.model_dump(include={"verdict", "reasons", "before", "after"})
        for verdict in verdicts
    }
    worst = min((verdict.verdict for verdict in verdicts), key=WORST_FIRST.index)
    return registered[0] | {"commit": result, "gate": worst, "fleets": fleets, "int8": trials}


def reproduce(folder: Path, checkpoints: Path, *options: str) -> None:
    """Run `dvc repro` in a checkout, and log its stages' progress."""
    for line in dvc_lines(folder, "repro", *options, environment={CHECKPOINTS_VARIABLE: str(checkpoints)}):
        if line.startswith(STAGE_PREFIX):
            log.info("%s", line.removeprefix(STAGE_PREFIX))


def _register(store: Store, folder: Path, bundle: Bundle, commit: str, verdicts: list[Verdict]) -> dict[str, Any]:
    log.info("Registering model %.12s in MLflow", bundle.id)
    reports = folder / REPORTS
    if bundle.manifest.lineage.int8_of:  # it shares the training's reports, and has a sweep of its own
        reports = shutil.copytree(reports, bundle.folder.parent / "reports")
        shutil.rmtree(reports / "sweep")
        shutil.copytree(bundle.folder.parent / "sweep", reports / "sweep")
    own = [verdict for verdict in verdicts if verdict.candidate == bundle.id]
    params = Workspace(folder).params.model_dump(mode="json")
    return register_candidate(store, bundle, folder / TRAINED / WEIGHTS_FILE, commit, params, own, reports)


def _publish_results(workspace: Workspace, folder: Path, bundles: list[Bundle]) -> str:
    """Push the outputs and tag their commit in the workspace, whose branch and files stay as they are."""
    dvc(folder, "push")
    commit_files(folder, RESULTS, f"Train model {bundles[0].id[:12]}")
    commit = git(folder, "rev-parse", "HEAD")
    tags = [f"+HEAD:refs/tags/model-{bundle.id[:12]}" for bundle in bundles]
    # A model that is judged again gets a second commit. The first must stay reachable, as MLflow names it.
    git(workspace.root, "fetch", "--quiet", "--", folder, f"HEAD:refs/helmetloop/results/{commit}", *tags)
    return commit
