"""What lets the loop run unattended."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from pipeline.store.tables.base import Base, now


class Retrain(Base):
    """One attempt to retrain."""

    __tablename__ = "retrains"

    id: Mapped[int] = mapped_column(primary_key=True)
    reason: Mapped[str]
    started_at: Mapped[datetime] = mapped_column(default=now)
    finished_at: Mapped[datetime | None]
    """Stays empty if it failed or was killed."""


class Notice(Base):
    """Something that people should hear of. The row goes when its cause does, so a relapse is told again."""

    __tablename__ = "notices"

    kind: Mapped[str] = mapped_column(primary_key=True)
    subject: Mapped[str] = mapped_column(primary_key=True)
    id: Mapped[str]
    """Lets a receiver recognise a repeat."""
    text: Mapped[str]
    due_at: Mapped[datetime]
    sent_at: Mapped[datetime | None]
    failures: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]
