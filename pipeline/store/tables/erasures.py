"""What `data forget` erased. These rows are never deleted: they keep it from coming back."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from pipeline.store.tables.base import Base, now


class Erasure(Base):
    """One request to forget frames."""

    __tablename__ = "erasures"

    id: Mapped[int] = mapped_column(primary_key=True)
    camera: Mapped[str | None]
    """Empty for every camera."""
    since: Mapped[datetime | None]
    until: Mapped[datetime | None]
    """The end of the footage to forget, itself excluded. Empty for a request that names single frames."""
    requested_at: Mapped[datetime] = mapped_column(default=now)
    finished_at: Mapped[datetime | None]
    """Empty while a copy may remain, such as on a server that did not answer."""


class ErasedFrame(Base):
    """The hash of a picture that must not be stored again."""

    __tablename__ = "erased_frames"

    id: Mapped[str] = mapped_column(primary_key=True)
    erasure: Mapped[int] = mapped_column(ForeignKey("erasures.id"), index=True)
