"""Models, and the fleets that run them."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from pipeline.store.tables.base import Base, now


class Model(Base):
    """A bundle in the blobs, named by its manifest's hash."""

    __tablename__ = "models"

    id: Mapped[str] = mapped_column(primary_key=True)
    weights: Mapped[str]
    """The hash of its training weights."""
    dataset: Mapped[str | None]
    """Empty for a starter model, like `commit`."""
    commit: Mapped[str | None]
    """The workspace commit whose `dvc.lock` reproduces it."""
    mlflow_version: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Fleet(Base):
    """Devices that run one champion."""

    __tablename__ = "fleets"

    name: Mapped[str] = mapped_column(primary_key=True)
    champion: Mapped[str] = mapped_column(ForeignKey("models.id"))
    proven: Mapped[bool] = mapped_column(default=False)
    """Whether the champion passed the gate here. The starter model has not."""


class Lease(Base):
    """The right to do one job, which lapses if its holder dies."""

    __tablename__ = "leases"

    name: Mapped[str] = mapped_column(primary_key=True)
    holder: Mapped[str]
    expires_at: Mapped[datetime]
