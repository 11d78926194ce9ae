"""Recording all that a retrain depends on as one workspace commit."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from pipeline.app.layout import INCUMBENTS, WARM_START, WEIGHTS_FILE
from pipeline.core.files import write_atomically
from pipeline.datasets.programs import git
from pipeline.datasets.repository import repository_lock
from pipeline.datasets.versions import create_version
from pipeline.inference.bundle import Bundle
from pipeline.release.audit import barred_models, best_earlier_champion
from pipeline.release.candidates import deciding_verdicts
from pipeline.store.store import Store
from pipeline.store.tables.frames import Annotation
from pipeline.store.tables.models import Fleet, Model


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
    _ = workspace.params  # a broken params.yaml is reported, not committed
    with repository_lock(workspace):
        _write_warm_start(store, workspace.root / WARM_START)
        _write_incumbents(store, workspace.root / INCUMBENTS)
        version = create_version(store, beside=[WARM_START, INCUMBENTS])
    return Inputs(version.id, version.commit, version.frames)


def model_trained_on(store: Store, inputs: Inputs) -> str | None:
    """A model of the same labels and settings that needs no new verdict in any fleet, if there is one."""
    with store.read() as session:
        champions = dict(session.execute(select(Fleet.name, Fleet.champion)).all())
        judged = {key for key, row in deciding_verdicts(session).items() if row.incumbent == champions[row.fleet]}
        for model in session.scalars(select(Model).where(Model.dataset == inputs.dataset)):
            settled = (
                champions[fleet] == model.id or (model.id, fleet) in judged for fleet in store.workspace.site.fleets
            )
            if all(settled) and _same_recipe(store.workspace.root, model.commit, inputs.commit):
                return model.id
    return None


def _same_recipe(root: Path, first: str | None, second: str) -> bool:
    return first is not None and not git(root, "diff", "--name-only", first, second, "--", "params.yaml", "dvc.yaml")


def _write_warm_start(store: Store, folder: Path) -> None:
    with store.read() as session:
        barred = barred_models(session)
        champions = select(Model).join(Fleet, Fleet.champion == Model.id).order_by(Model.created_at.desc())
        starters = select(Model).where(Model.dataset.is_(None)).order_by(Model.created_at.desc())
        # Another fleet may have rolled back a model that is still a champion here.
        model = next(m for query in (champions, starters) for m in session.scalars(query) if m.id not in barred)
        write_atomically(folder / WEIGHTS_FILE, store.artifacts.get(model.weights))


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
