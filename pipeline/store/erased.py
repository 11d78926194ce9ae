"""The check that keeps forgotten pictures from being stored again."""

from datetime import datetime

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from pipeline.store.tables.erasures import ErasedFrame, Erasure


def is_erased(session: Session, frame: str, camera: str | None = None, captured_at: datetime | None = None) -> bool:
    """Whether this picture was forgotten, or its camera's footage of that moment.

    Ask before storing the picture, and in the transaction that adds its row.
    """
    if session.get(ErasedFrame, frame):
        return True
    if captured_at is None:
        return False
    covering = select(Erasure.id).where(
        or_(Erasure.camera.is_(None), Erasure.camera == camera),
        or_(Erasure.since.is_(None), Erasure.since <= captured_at),
        Erasure.until > captured_at,
    )
    return session.scalar(covering.limit(1)) is not None
