"""The audit log, and what follows from it."""

from datetime import datetime
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from pipeline.store.store import Store
from pipeline.store.tables.models import Fleet
from pipeline.store.tables.release import Decision, Judgement


def audit_log(store: Store) -> list[dict[str, Any]]:
    """Every decision, oldest first."""
    with store.read() as session:
        rows = session.execute(select(Decision.__table__).order_by(Decision.id)).mappings()
        return [{**row, "at": row["at"].isoformat(timespec="seconds")} for row in rows]


def barred_models(session: Session) -> set[str]:
    """Models that were rolled back. None may be approved again or be a warm start."""
    return set(filter(None, session.scalars(select(Decision.model).where(Decision.action == "rollback"))))


def rejections(session: Session) -> set[tuple[str | None, str | None]]:
    """Each (model, fleet) that was rejected."""
    rows = session.execute(select(Decision.model, Decision.fleet).where(Decision.action == "reject"))
    return {(model, fleet) for model, fleet in rows}


def rolled_back_at(session: Session) -> dict[str | None, datetime]:
    """When each fleet was last rolled back, if ever."""
    query = select(Decision.fleet, func.max(Decision.at)).where(Decision.action == "rollback")
    return dict(session.execute(query.group_by(Decision.fleet)).all())


def best_earlier_champion(session: Session, fleet: str) -> str | None:
    """The unbarred former champion with the best `head` recall, if that is better than today's champion's.

    Test sets change, so recalls are compared by adding up the change that the gate measured at each approval.
    """
    query = select(Judgement).join(Decision, Decision.verdict == Judgement.id).where(Decision.fleet == fleet)
    gains: dict[str, float] = {}
    former = set()  # an approved model is no champion until its rollout is done
    for verdict in session.scalars(query.order_by(Decision.id)):
        before, after = (verdict.evidence[side]["head_recall"] or 0.0 for side in ("before", "after"))
        gains[verdict.candidate] = gains.setdefault(verdict.incumbent, 0.0) + after - before
        former.add(verdict.incumbent)
    today, barred = gains.get(session.get_one(Fleet, fleet).champion, 0.0), barred_models(session)
    better = [model for model, gain in gains.items() if gain > today and model in former - barred]
    return max(better, key=gains.__getitem__, default=None)
