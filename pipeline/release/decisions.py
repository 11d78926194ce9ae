"""A release manager's decisions. Each needs only the catalog, and is logged and published in one transaction."""

from typing import Any

from sqlalchemy.orm import Session

from pipeline.core.errors import UserError
from pipeline.release import stages
from pipeline.release.audit import barred_models, rejections
from pipeline.release.candidates import deciding_verdicts, find_model
from pipeline.release.rollout import fleet_progress
from pipeline.release.signing import publishing
from pipeline.store.store import Store
from pipeline.store.tables.models import Fleet
from pipeline.store.tables.release import Decision, Judgement


def approve(store: Store, model: str, fleet: str, by: str, reason: str, override: bool = False) -> dict[str, Any]:
    """Start a model's rollout, if the champion that it was judged against still reigns and has no other rival.

    `override` accepts a verdict other than pass, or a rejected model. It never lifts a bar. In a fleet that has no
    devices the model is champion at once.
    """
    if override and not reason.strip():
        raise UserError("An override needs a reason. Give one with --reason.")
    model = _sound_model(store, model, fleet)
    # `publishing` locks the fleets, which makes the comparison and the swap one step.
    with publishing(store) as session:
        row, verdict = session.get_one(Fleet, fleet), _standing_verdict(session, model, fleet)
        _make_way(session, fleet, f"{by} approved {model[:12]}.")
        passed, rejected = verdict.verdict == "pass", (model, fleet) in rejections(session)
        if (rejected or not passed) and not override:
            cause = "was rejected" if rejected else f"got the verdict {verdict.verdict!r}"
            raise UserError(
                f"Model {model[:12]} {cause} for fleet {fleet}. To ship it anyway, give --override and --reason."
            )
        decision = Decision(action="approve", by=by, reason=reason, fleet=fleet, model=model, verdict=verdict.id)
        decision.incumbent, decision.incumbent_proven = row.champion, row.proven
        decision.override = rejected or not passed
        session.add(decision)
        rollout = stages.begin(session, verdict, approved=True)
        if not rollout.devices:
            stages.promote(session, rollout, "The fleet has no devices.")
    return {
        "model": model,
        "fleet": fleet,
        "previous": decision.incumbent,
        "override": decision.override,
        "rollout": fleet_progress(store)[fleet]["rollout"],
    }


def shadow(store: Store, model: str, fleet: str, by: str, reason: str = "") -> dict[str, Any]:
    """Run a pending candidate beside the champion until it has seen enough people. Returns the rollout."""
    model = _sound_model(store, model, fleet)
    with publishing(store) as session:
        verdict = _standing_verdict(session, model, fleet)
        if verdict.verdict == "fail" or (model, fleet) in rejections(session):
            raise UserError(f"Model {model[:12]} failed the gate or was rejected. Choose one that is pending.")
        _make_way(session, fleet, f"{by} put {model[:12]} in shadow.")
        if not stages.begin(session, verdict, approved=False).devices:
            raise UserError(f"Fleet {fleet} has no devices. Add one with `helmetloop fleet enroll NAME`.")
        session.add(Decision(action="shadow", by=by, reason=reason, fleet=fleet, model=model))
    return dict(fleet_progress(store)[fleet]["rollout"])


def reject(store: Store, model: str, fleet: str, by: str, reason: str) -> dict[str, Any]:
    """Take a candidate off a fleet's pending list, and end its rollout there without barring it."""
    model = find_model(store, model)
    store.champion(fleet)
    with publishing(store) as session:
        if session.get_one(Fleet, fleet).champion == model:
            raise UserError(f"Model {model[:12]} is the champion of fleet {fleet}. Use `helmetloop release rollback`.")
        if (model, fleet) not in deciding_verdicts(session):
            raise UserError(f"Model {model[:12]} is no candidate for fleet {fleet}. See `helmetloop release list`.")
        rollout = stages.open_rollouts(session).get(fleet)
        if rolling := rollout is not None and rollout.model == model:
            stages.close(rollout, "ended", f"{by} rejected it.")
        if rolling or (model, fleet) not in rejections(session):
            session.add(Decision(action="reject", by=by, reason=reason, fleet=fleet, model=model))
    return {"model": model, "fleet": fleet}


def _sound_model(store: Store, name: str, fleet: str) -> str:
    model = find_model(store, name)
    store.champion(fleet)
    store.bundle_files(model)  # refuses a damaged bundle before it is signed
    return model


def _standing_verdict(session: Session, model: str, fleet: str) -> Judgement:
    """The verdict on a model against the fleet's present champion."""
    name, champion = f"Model {model[:12]}", session.get_one(Fleet, fleet).champion
    if champion == model:
        raise UserError(f"{name} is the champion of fleet {fleet} already.")
    if model in barred_models(session):
        raise UserError(f"{name} was rolled back and is barred. Train another with `helmetloop run retrain`.")
    verdict = deciding_verdicts(session).get((model, fleet))
    if verdict is None or verdict.incumbent != champion:
        raise UserError(
            f"{name} was not judged against {champion[:12]}, now the champion of fleet {fleet}. "
            "Get a new verdict with `helmetloop run retrain`."
        )
    return verdict


def _make_way(session: Session, fleet: str, why: str) -> None:
    """A candidate that is only in shadow yields to the next. An approved one does not."""
    if rollout := stages.open_rollouts(session).get(fleet):
        if rollout.approved:
            raise UserError(
                f"Model {rollout.model[:12]} is rolling out in fleet {fleet}. "
                "Wait for it, or end it with `helmetloop release reject`."
            )
        stages.close(rollout, "ended", why)
