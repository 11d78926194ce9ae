"""The audit log, and what follows from it."""

from datetime import datetime
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from pipeline.store.store import Store
from pipeline.store.tables.release import Decision

CHAMPION_CHANGES = ("approve", "rollback")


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


def champions_changed_at(session: Session) -> dict[str | None, datetime]:
    """When each fleet last changed its champion, if ever."""
    query = select(Decision.fleet, func.max(Decision.at)).where(Decision.action.in_(CHAMPION_CHANGES))
    return dict(session.execute(query.group_by(Decision.fleet)).all())
