"""Recording all that a retrain depends on as one workspace commit."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from pipeline.app.layout import INCUMBENTS, MATCHER, RUNTIMES, WARM_START
from pipeline.app.starts import write_starts
from pipeline.core.errors import UserError
from pipeline.core.files import canonical_json, write_atomically
from pipeline.core.settings.base import read_yaml
from pipeline.core.workspace import Workspace
from pipeline.datasets.programs import git
from pipeline.datasets.repository import repository_lock, track_and_commit
from pipeline.datasets.versions import create_version
from pipeline.inference.bundle import Bundle
from pipeline.inference.detector import Detector
from pipeline.release.audit import barred_models, best_earlier_champion
from pipeline.store.store import Store
from pipeline.store.tables.frames import Annotation
from pipeline.store.tables.models import Model
from pipeline.store.tables.release import Judgement


@dataclass(frozen=True)
class Inputs:
    """A dataset version, and the commit that pins it together with the settings, warm start and incumbents."""

    dataset: str
    commit: str
    frames: dict[str, int]


def has_labels(store: Store) -> bool:
    """Whether there is anything to learn from."""
    with store.read() as session:
        return session.scalar(select(Annotation.frame_id).limit(1)) is not None


def record_inputs(store: Store) -> Inputs:
    """Write the inputs of `dvc.yaml` into the workspace and commit them, so that `dvc repro` works there too."""
    workspace = store.workspace
    _check_params(workspace)
    for fleet, devices in workspace.site.runtimes.items():  # a missing runtime is found before training, not after
        Detector(store.bundle(store.champion(fleet)), runtime=devices.runtime)
    with repository_lock(workspace):
        version = create_version(store)
        write_starts(store, version.id, workspace.params, workspace.root)
        _write_incumbents(store, workspace.root / INCUMBENTS)
        write_atomically(workspace.root / RUNTIMES, canonical_json(workspace.site.model_dump()["runtimes"]))
        write_atomically(workspace.root / MATCHER / "README", b"`helmetloop matcher train` writes its model here.\n")
        commit = track_and_commit(workspace, [WARM_START, INCUMBENTS, RUNTIMES, MATCHER], "Record a retrain's inputs")
    return Inputs(version.id, commit, version.frames)


def nothing_new(store: Store, inputs: Inputs) -> dict[str, str] | None:
    """If a retrain could only repeat the last one on these labels: its `model`, and why this one is `skipped`."""
    root, judged = store.workspace.root, select(Judgement).join(Model, Model.id == Judgement.candidate)
    with store.read() as session:
        last = session.scalars(
            judged.where(Model.dataset == inputs.dataset).order_by(Judgement.created_at.desc())
        ).first()
        if last is None:
            return None
        offered = {row.fleet: row.candidate for row in session.scalars(judged.where(Judgement.commit == last.commit))}
        model, barred = last.candidate, barred_models(session)
    changed = set(git(root, "diff", "--name-only", last.commit, inputs.commit).splitlines())
    if changed & {"params.yaml", "dvc.yaml", f"{RUNTIMES}.dvc", f"{MATCHER}.dvc"}:
        return None
    for fleet in store.workspace.site.fleets:
        candidate = offered.get(fleet, model)
        needs_verdict = candidate not in barred and candidate != store.champion(fleet)
        if needs_verdict and (fleet not in offered or f"{INCUMBENTS}.dvc" in changed):
            return None
    cause = f"These labels and settings gave model {model[:12]}" + ", which was rolled back" * (model in barred)
    return {"model": model, "skipped": f"{cause}. For another, add labels or change params.yaml, such as train.seed."}


def _check_params(workspace: Workspace) -> None:
    """A broken file is reported now, not committed and found by DVC after the training."""
    stages = read_yaml(workspace.root / "dvc.yaml").get("stages", {}).values()
    wanted = {key for stage in stages for key in stage.get("params", ()) if isinstance(key, str)}
    if missing := wanted & (
        type(workspace.params).model_fields.keys() - read_yaml(workspace.root / "params.yaml").keys()
    ):
        names = ", ".join(sorted(missing))
        raise UserError(f"params.yaml lacks {names}, which dvc.yaml reads. Put it back; a section may be just `{{}}`.")


def _write_incumbents(store: Store, folder: Path) -> None:
    site = store.workspace.site
    shutil.rmtree(folder, ignore_errors=True)
    for fleet in site.fleets:
        with store.read() as session:
            earlier = best_earlier_champion(session, fleet)
        for role, model in {"champion": store.champion(fleet), "earlier": earlier}.items():
            if model:
                Bundle.save(folder / fleet / role, store.bundle_files(model))
        plants = sorted({camera.plant for camera in site.cameras if camera.enabled and camera.fleet == fleet})
        write_atomically(folder / fleet / "plants.json", json.dumps(plants).encode())
