"""A release manager's decisions. Each needs only the catalog, and is logged and published in one transaction."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from pipeline.core.errors import UserError
from pipeline.release.audit import CHAMPION_CHANGES, barred_models, rejections
from pipeline.release.candidates import deciding_verdicts, find_model, list_releases
from pipeline.release.rollout import fleet_progress
from pipeline.release.signing import publishing
from pipeline.store.store import Store
from pipeline.store.tables.models import Fleet
from pipeline.store.tables.release import Decision


def pending(store: Store) -> list[dict[str, Any]]:
    """The rows of `list_releases` that await a decision, newest first. Their `verdict` is pass or inconclusive."""
    return [row for row in list_releases(store) if row["status"] == "pending"]


def approve(store: Store, model: str, fleet: str, by: str, reason: str, override: bool = False) -> dict[str, Any]:
    """Make a model a fleet's champion and publish it, if the champion that it was judged against still reigns.

    `override` accepts a verdict other than pass, or a rejected model. It never lifts a bar.
    """
    if override and not reason.strip():
        raise UserError("An override needs a reason. Give one with --reason.")
    model = find_model(store, model)
    store.champion(fleet)
    store.bundle_files(model)  # refuses a damaged bundle before it is signed
    name = f"Model {model[:12]}"
    # `publishing` locks the fleets, which makes the comparison and the swap one step.
    with publishing(store) as session:
        row, verdict = session.get_one(Fleet, fleet), deciding_verdicts(session).get((model, fleet))
        if row.champion == model:
            raise UserError(f"{name} is the champion of fleet {fleet} already.")
        if model in barred_models(session):
            raise UserError(f"{name} was rolled back and is barred. Train another with `helmetloop run retrain`.")
        if verdict is None or verdict.incumbent != row.champion:
            raise UserError(
                f"{name} was not judged against {row.champion[:12]}, now the champion of fleet {fleet}. "
                "Get a new verdict with `helmetloop run retrain`."
            )
        passed, rejected = verdict.verdict == "pass", (model, fleet) in rejections(session)
        if (rejected or not passed) and not override:
            cause = "was rejected" if rejected else f"got the verdict {verdict.verdict!r}"
            raise UserError(f"{name} {cause} for fleet {fleet}. To ship it anyway, give --override and --reason.")
        decision = Decision(action="approve", by=by, reason=reason, fleet=fleet, model=model, verdict=verdict.id)
        decision.incumbent, decision.incumbent_proven = row.champion, row.proven
        decision.override = rejected or not passed
        session.add(decision)
        row.champion, row.proven = model, passed
    return {"model": model, "fleet": fleet, "previous": decision.incumbent, "override": decision.override}


def reject(store: Store, model: str, fleet: str, by: str, reason: str) -> dict[str, Any]:
    """Take a candidate off a fleet's pending list."""
    model = find_model(store, model)
    store.champion(fleet)
    with store.write() as session:
        if session.get_one(Fleet, fleet, with_for_update=True).champion == model:
            raise UserError(f"Model {model[:12]} is the champion of fleet {fleet}. Use `helmetloop release rollback`.")
        if (model, fleet) not in deciding_verdicts(session):
            raise UserError(f"Model {model[:12]} is no candidate for fleet {fleet}. See `helmetloop release list`.")
        if (model, fleet) not in rejections(session):
            session.add(Decision(action="reject", by=by, reason=reason, fleet=fleet, model=model))
    return {"model": model, "fleet": fleet}


def rollback(
    store: Store, by: str, reason: str = "", fleet: str | None = None, model: str | None = None
) -> dict[str, Any]:
    """Bar a champion and restore the one before it, in `fleet` or else in every fleet that runs it.

    With no `model` it undoes the last approval, and only once: two people who react to one fault must not bar a
    good model too. Returns `barred`, `restored` by fleet, `not_yet_reverted` devices and `still_champion_of` fleets.
    """
    bad = find_model(store, model) if model else None
    if fleet:
        store.champion(fleet)
    with publishing(store) as session:
        bad = bad or _last_approved(session, fleet)
        serving = session.scalars(select(Fleet).where(Fleet.champion == bad).order_by(Fleet.name)).all()
        chosen = [row for row in serving if fleet in (None, row.name)]
        if not chosen:
            where = f"fleet {fleet}" if fleet else "any fleet"
            raise UserError(f"Model {bad[:12]} is not the champion of {where}. See `helmetloop release list`.")
        for row in chosen:
            row.champion, row.proven = _earlier_champion(session, row)
            decision = Decision(action="rollback", by=by, reason=reason, fleet=row.name, model=bad)
            decision.incumbent, decision.incumbent_proven = row.champion, row.proven
            session.add(decision)
    progress = fleet_progress(store)
    return {
        "barred": bad,
        "restored": {row.name: row.champion for row in chosen},
        "not_yet_reverted": [
            name for row in chosen for state in ("lagging", "pinned", "silent") for name in progress[row.name][state]
        ],
        "still_champion_of": [row.name for row in serving if row not in chosen],
    }


def _last_approved(session: Session, fleet: str | None) -> str:
    query = select(Decision).where(Decision.action.in_(CHAMPION_CHANGES)).order_by(Decision.id.desc())
    last = session.scalars(query.where(Decision.fleet == fleet) if fleet else query).first()
    if last is None or last.model is None:
        raise UserError("No model was approved yet, so there is nothing to roll back.")
    if last.action == "rollback":
        raise UserError(
            f"{last.by} rolled back {last.model[:12]} already, at {last.at:%Y-%m-%d %H:%M} UTC. "
            "To roll back further, name the champion: `helmetloop release rollback MODEL`."
        )
    return last.model


def _earlier_champion(session: Session, fleet: Fleet) -> tuple[str, bool]:
    unfit = barred_models(session) | {fleet.champion}
    query = select(Decision).where(Decision.action == "approve", Decision.fleet == fleet.name)
    for approval in session.scalars(query.order_by(Decision.id.desc())):
        if approval.incumbent and approval.incumbent not in unfit:
            return approval.incumbent, bool(approval.incumbent_proven)
    raise UserError(f"Fleet {fleet.name} has no earlier champion to go back to.")
