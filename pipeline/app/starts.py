"""What a training starts from besides its labels: earlier weights, a teacher, and frames for the teacher to label."""

from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from pipeline.app.layout import TEACHER, UNLABELLED, WARM_START, WEIGHTS_FILE
from pipeline.app.unlabelled import list_unlabelled
from pipeline.core.files import write_atomically
from pipeline.core.settings.params import Params
from pipeline.core.settings.presets import FLAGSHIP, PRESETS
from pipeline.inference.bundle import Lineage, Manifest
from pipeline.release.audit import barred_models
from pipeline.store.store import Store
from pipeline.store.tables.models import Fleet, Model

NEWEST = select(Model).order_by(Model.dataset.is_(None), Model.created_at.desc())


def write_starts(store: Store, dataset: str, params: Params, root: Path) -> None:
    """Fill the `warm-start` folder of a workspace or a checkout."""
    weights = choose_warm_start(store, dataset, params.preset)
    write_atomically(root / WARM_START / WEIGHTS_FILE, store.artifacts.get(weights))
    if params.train.distil.enabled:
        write_atomically(root / TEACHER, store.artifacts.get(choose_teacher(store, dataset, params.preset)))
        write_atomically(root / UNLABELLED, list_unlabelled(store, dataset, params.train.distil.frames))
    else:
        (root / TEACHER).unlink(missing_ok=True)
        (root / UNLABELLED).unlink(missing_ok=True)


def choose_warm_start(store: Store, dataset: str, preset: str = FLAGSHIP) -> str:
    """The hash of the weights to start from: those of the preset's newest champion, and never a barred model's.

    Labels that were trained on before get the start they had then. So a new fleet or new gate settings have the same
    model judged again, out of DVC's run cache, and a champion is never trained twice over on the same labels.
    """
    with store.read() as session:
        barred, starters = barred_models(session), session.scalars(NEWEST.where(Model.dataset.is_(None))).all()
        earlier = _earlier(store, session, dataset, preset)
        if earlier and earlier.warm_start and _is_sound(session, earlier.warm_start):
            return earlier.warm_start
        afresh = earlier and not earlier.warm_start  # as it will again, given a starter with another backbone
        choices = [*([] if afresh else _of_preset(store, _champions(store, session), preset)), *starters]
        return next(model.weights for model in choices if model.id not in barred)


def choose_teacher(store: Store, dataset: str, preset: str) -> str:
    """The hash of the newest flagship champion's weights or, where no fleet runs one, of the newest flagship's.

    As with the warm start, labels that were trained on before keep their teacher.
    """
    with store.read() as session:
        earlier, barred = _earlier(store, session, dataset, preset), barred_models(session)
        if earlier and earlier.teacher and _is_sound(session, earlier.teacher):
            return earlier.teacher
        choices = [*(model for model in _champions(store, session) if model.dataset), *session.scalars(NEWEST)]
        return next(model.weights for model in _of_preset(store, choices, FLAGSHIP) if model.id not in barred)


def _champions(store: Store, session: Session) -> list[Model]:
    running = NEWEST.join(Fleet, Fleet.champion == Model.id).where(Fleet.name.in_(store.workspace.site.fleets))
    return list(session.scalars(running))


def _earlier(store: Store, session: Session, dataset: str, preset: str) -> Lineage | None:
    trained = list(session.scalars(NEWEST.where(Model.dataset == dataset)))
    return next((_lineage(store, model) for model in _of_preset(store, trained, preset)), None)


def _is_sound(session: Session, weights: str) -> bool:
    alike = set(session.scalars(select(Model.id).where(Model.weights == weights)))  # such as a model and its INT8 copy
    return bool(alike) and alike.isdisjoint(barred_models(session))


def _of_preset(store: Store, models: list[Model], preset: str) -> Iterator[Model]:
    others = PRESETS.keys() - {preset}
    return (model for model in models if _lineage(store, model).preset not in others)


def _lineage(store: Store, model: Model) -> Lineage:
    return Manifest.model_validate_json(store.artifacts.get(model.id)).lineage
