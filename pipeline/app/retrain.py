"""From a recorded commit to a registered candidate, in a checkout of its own."""

import logging
import shutil
import tempfile
from pathlib import Path
from typing import Any

from pipeline.app.layout import CANDIDATE, CHECKPOINTS_VARIABLE, REPORTS, STAGE_PREFIX, TRAINED, WEIGHTS_FILE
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


def build_candidate(store: Store, commit: str) -> dict[str, Any]:
    """Run `dvc repro` at `commit`, tag the result `model-<id>` and register it. The caller holds the retrain lease.

    After a kill, DVC's run cache restores the finished stages, and training resumes from its checkpoint.
    """
    runs = store.workspace.state / "runs"
    shutil.rmtree(runs / "checkouts", ignore_errors=True)  # of killed runs
    (runs / "checkouts").mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=runs / "checkouts") as scratch:
        folder = Path(scratch)
        checkout(store.workspace, commit, folder)
        (folder / "dvc.lock").unlink(missing_ok=True)  # an experiment's would pass its empty gate off as done
        for line in dvc_lines(folder, "repro", environment={CHECKPOINTS_VARIABLE: str(runs / "checkpoints")}):
            if line.startswith(STAGE_PREFIX):
                log.info("%s", line.removeprefix(STAGE_PREFIX))
        shutil.rmtree(runs / "checkpoints", ignore_errors=True)

        bundle = Bundle.open(folder / CANDIDATE)
        result = _publish_results(store.workspace, folder, bundle.id)
        verdicts = [Verdict.read(fleet) for fleet in sorted((folder / REPORTS / "gate").iterdir())]
        params = Workspace(folder).params.model_dump(mode="json")
        log.info("Registering model %.12s in MLflow", bundle.id)
        weights = folder / TRAINED / WEIGHTS_FILE
        registered = register_candidate(store, bundle, weights, result, params, verdicts, folder / REPORTS)
    return registered | {
        "commit": result,
        "gate": min((verdict.verdict for verdict in verdicts), key=WORST_FIRST.index),
        "fleets": {v.fleet: v.model_dump(include={"verdict", "reasons", "before", "after"}) for v in verdicts},
    }


def _publish_results(workspace: Workspace, folder: Path, model: str) -> str:
    """Push the outputs and tag their commit in the workspace, whose branch and files stay as they are."""
    dvc(folder, "push")
    commit_files(folder, RESULTS, f"Train model {model[:12]}")
    commit = git(folder, "rev-parse", "HEAD")
    # A model that is judged again gets a second commit. The first must stay reachable, as MLflow names it.
    tags = [f"HEAD:refs/helmetloop/results/{commit}", f"+HEAD:refs/tags/model-{model[:12]}"]
    git(workspace.root, "fetch", "--quiet", "--", folder, *tags)
    return commit
