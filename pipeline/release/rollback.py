"""Undoing a release by hand. It needs only the catalog."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from pipeline.core.errors import UserError
from pipeline.release import stages
from pipeline.release.audit import barred_models
from pipeline.release.candidates import find_model
from pipeline.release.rollout import fleet_progress
from pipeline.release.signing import publishing
from pipeline.store.store import Store
from pipeline.store.tables.models import Fleet
from pipeline.store.tables.release import Decision


def rollback(
    store: Store, by: str, reason: str = "", fleet: str | None = None, model: str | None = None
) -> dict[str, Any]:
    """Bar a model and restore the champion before it, in `fleet` or else in every fleet that runs it.

    With no `model` it undoes the last approval, and only once: two people who react to one fault must not bar a
    good model too. Returns `barred`, `restored` by fleet, `not_yet_reverted` devices and `still_champion_of` fleets.
    """
    bad = find_model(store, model) if model else None
    if fleet:
        store.champion(fleet)
    with publishing(store) as session:
        bad = bad or _last_approved(session, fleet)
        rollouts = stages.open_rollouts(session)
        rolling = {name for name, rollout in rollouts.items() if rollout.model == bad}
        fleets = session.scalars(select(Fleet).order_by(Fleet.name)).all()
        running = [row for row in fleets if row.champion == bad or row.name in rolling]
        if not any(fleet in (None, row.name) for row in running):
            where = f"fleet {fleet}" if fleet else "any fleet"
            raise UserError(f"Model {bad[:12]} does not run in {where}. See `helmetloop release list`.")
        # A barred model's rollout ends in every fleet, whichever was named.
        chosen = [row for row in running if fleet in (None, row.name) or row.name in rolling]
        for row in chosen:
            if row.champion == bad:
                row.champion, row.proven = earlier_champion(session, row)
                if row.name in rollouts:
                    stages.close(
                        rollouts[row.name], "ended", f"{by} rolled back the champion that it was judged against."
                    )
            decision = Decision(action="rollback", by=by, reason=reason, fleet=row.name, model=bad)
            decision.incumbent, decision.incumbent_proven = row.champion, row.proven
            session.add(decision)
        stages.close_barred(session, bad, f"{by} rolled it back.")
    progress = fleet_progress(store)
    return {
        "barred": bad,
        "restored": {row.name: row.champion for row in chosen},
        "not_yet_reverted": [
            name for row in chosen for state in ("lagging", "pinned", "silent") for name in progress[row.name][state]
        ],
        "still_champion_of": [row.name for row in running if row not in chosen],
    }


def _last_approved(session: Session, fleet: str | None) -> str:
    query = select(Decision).where(Decision.action.in_(("approve", "rollback"))).order_by(Decision.id.desc())
    last = session.scalars(query.where(Decision.fleet == fleet) if fleet else query).first()
    if last is None or last.model is None:
        raise UserError("No model was approved yet, so there is nothing to roll back.")
    row, rollout = session.get_one(Fleet, last.fleet), stages.open_rollouts(session).get(last.fleet or "")
    try:
        earlier_champion(session, row)
        further = f"To roll back the champion too, run `helmetloop release rollback {row.champion[:12]}`."
    except UserError as nothing_earlier:
        further = str(nothing_earlier)
    if last.action == "rollback":
        raise UserError(f"{last.by} rolled back {last.model[:12]} already, at {last.at:%Y-%m-%d %H:%M} UTC. {further}")
    if last.model not in (row.champion, rollout and rollout.model):
        raise UserError(f"Model {last.model[:12]}, approved last, was withdrawn already. {further}")
    return last.model


def earlier_champion(session: Session, fleet: Fleet) -> tuple[str, bool]:
    unfit = barred_models(session) | {fleet.champion}
    query = select(Decision).where(Decision.action == "approve", Decision.fleet == fleet.name)
    for approval in session.scalars(query.order_by(Decision.id.desc())):
        if approval.incumbent and approval.incumbent not in unfit:
            return approval.incumbent, bool(approval.incumbent_proven)
    raise UserError(f"Fleet {fleet.name} has no earlier champion to go back to.")
