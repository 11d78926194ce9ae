"""Doing to a restored catalog what the journals say happened after its backup."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from pipeline.app.backup.journal import DeviceRow, ErasureRow, Journal, RollbackRow
from pipeline.release.rollback import rollback
from pipeline.release.signing import publish
from pipeline.store.catalog import insert
from pipeline.store.store import Store
from pipeline.store.tables.erasures import ErasedFrame, Erasure
from pipeline.store.tables.models import Fleet, Lease, Model
from pipeline.store.tables.release import Decision, Device, Rollout, SignedMetadata

RESTORE = "A restore"


def replay(store: Store, journals: Sequence[Journal]) -> dict[str, Any]:
    """Erasures are only recorded here. Returns how many `erasures`, the models `barred`, and the fleets `paused`."""
    with store.write() as session:
        session.execute(delete(Lease))
        signed = session.scalar(select(func.max(SignedMetadata.version))) or 0
        erasures = sum(_erase(session, row) for journal in journals for row in journal.erasures)
        for journal in (journal for journal in journals if journal.version >= signed):
            store.workspace.secrets.update(journal.keys)
            for row in journal.metadata:
                session.execute(insert(session, SignedMetadata).values(row.model_dump()).on_conflict_do_nothing())
            for device in journal.devices:
                _enrol(session, device)
    barred = {row.model for journal in journals for row in journal.rollbacks if _roll_back(store, row)}
    with store.write() as session:  # it may have been rejected since
        pause = (
            update(Rollout).where(Rollout.status == "running", Rollout.paused_by.is_(None)).values(paused_by=RESTORE)
        )
        paused = session.scalars(pause.returning(Rollout.fleet)).all()
    if signed or any(journal.metadata for journal in journals):
        publish(store)
    return {"erasures": erasures, "barred": sorted(barred), "paused": sorted(paused)}


def _erase(session: Session, row: ErasureRow) -> bool:
    if session.scalar(select(Erasure.id).where(Erasure.requested_at == row.requested_at)):
        return False
    session.add(erasure := Erasure(**row.model_dump(exclude={"frames"})))
    session.flush()
    for frame in row.frames:
        session.merge(ErasedFrame(id=frame, erasure=erasure.id))
    return True


def _enrol(session: Session, row: DeviceRow) -> None:
    known = session.get(Device, row.name)
    revoked = known and known.revoked_at and known.token_hash == row.token_hash
    if session.get(Fleet, row.fleet) and not revoked:
        session.merge(Device(**row.model_dump()))


def _roll_back(store: Store, row: RollbackRow) -> bool:
    same = Decision.action == "rollback", Decision.model == row.model, Decision.fleet == row.fleet
    rolling = Rollout.status == "running", Rollout.model == row.model, Rollout.fleet == row.fleet
    with store.write() as session:
        fleet = session.get(Fleet, row.fleet)
        if not (fleet and session.get(Model, row.model)) or session.scalar(select(Decision.id).where(*same)):
            return False
        if fleet.champion != row.model and not session.scalar(select(Rollout.id).where(*rolling)):
            session.add(Decision(action="rollback", **row.model_dump()))
            return True
    rollback(store, row.by, row.reason, row.fleet, row.model)
    return True
