"""What devices watch, and the alarms that they raise."""

from datetime import datetime

from sqlalchemy import JSON, BigInteger, Index
from sqlalchemy.orm import Mapped, mapped_column

from pipeline.store.tables.base import Base, now


class Assignment(Base):
    """The one device that watches a camera. It goes by name, so a replacement that enrols under it takes over."""

    __tablename__ = "assignments"

    camera: Mapped[str] = mapped_column(primary_key=True)
    device: Mapped[str] = mapped_column(index=True)


class Alarm(Base):
    """An `AlarmMessage`, kept once however often it was delivered."""

    __tablename__ = "alarms"
    __table_args__ = (Index("ix_alarms_camera", "camera", "raised_at"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    device: Mapped[str]
    camera: Mapped[str]
    plant: Mapped[str | None]
    raised_at: Mapped[datetime] = mapped_column(index=True)
    received_at: Mapped[datetime] = mapped_column(default=now)
    model: Mapped[str]
    score: Mapped[float]
    box: Mapped[list[float]] = mapped_column(JSON)
    width: Mapped[int]
    height: Mapped[int]
    held_back: Mapped[int] = mapped_column(BigInteger)
    frame: Mapped[str | None]
    snapshot: Mapped[bool] = mapped_column(default=False)
    """Whether the hub holds it, like `clip`."""
    clip: Mapped[bool] = mapped_column(default=False)
    erased_at: Mapped[datetime | None]
    """From then on its pictures are refused, so a late upload cannot bring them back."""


class Mute(Base):
    """A camera or one spot of it that raises no alarm for a while. Rows stay, as the record."""

    __tablename__ = "mutes"

    id: Mapped[int] = mapped_column(primary_key=True)
    camera: Mapped[str]
    spot: Mapped[list[float] | None] = mapped_column(JSON)
    since: Mapped[datetime]
    until: Mapped[datetime] = mapped_column(index=True)
    by: Mapped[str]
    reason: Mapped[str]
    lifted_at: Mapped[datetime | None]
    lifted_by: Mapped[str | None]
