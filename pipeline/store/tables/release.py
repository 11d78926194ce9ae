"""Verdicts, decisions, rollouts, signed metadata and devices."""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import BigInteger, ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column

from pipeline.store.tables.base import Base, now

Action = Literal[
    "approve", "reject", "rollback", "shadow", "pause", "resume", "exclude", "advance", "promote", "finish",
    "rotate-keys", "replace-root-key", "enroll", "revoke", "redraw",
]  # fmt: skip
RolloutStatus = Literal["running", "done", "rolled back", "ended"]


class Judgement(Base):
    """One verdict of the gate on a candidate, for one fleet."""

    __tablename__ = "verdicts"

    id: Mapped[str] = mapped_column(primary_key=True)
    fleet: Mapped[str] = mapped_column(ForeignKey("fleets.name"))
    candidate: Mapped[str] = mapped_column(ForeignKey("models.id"), index=True)
    incumbent: Mapped[str] = mapped_column(ForeignKey("models.id"))
    test_set: Mapped[str] = mapped_column(index=True)
    verdict: Mapped[str]
    evidence: Mapped[dict[str, Any]]
    """The whole verdict, as the gate wrote it."""
    report: Mapped[str]
    """The hash of the HTML report, in the artifact blobs."""
    commit: Mapped[str]
    """The last workspace commit that gave this verdict."""
    created_at: Mapped[datetime] = mapped_column(default=now)


class Decision(Base):
    """The audit log. Rows are only ever added; rejections, bars and earlier champions are read from them."""

    __tablename__ = "decisions"

    id: Mapped[int] = mapped_column(primary_key=True)
    action: Mapped[Action] = mapped_column(String)
    by: Mapped[str]
    reason: Mapped[str] = mapped_column(default="")
    fleet: Mapped[str | None] = mapped_column(ForeignKey("fleets.name"))
    device: Mapped[str | None]
    model: Mapped[str | None] = mapped_column(ForeignKey("models.id"))
    """The model that was approved, rejected or rolled back."""
    incumbent: Mapped[str | None] = mapped_column(ForeignKey("models.id"))
    """The champion that an approval replaced or a rollback restored."""
    incumbent_proven: Mapped[bool | None]
    verdict: Mapped[str | None] = mapped_column(ForeignKey("verdicts.id"))
    """The id of the verdict that an approval rests on."""
    override: Mapped[bool] = mapped_column(default=False)
    at: Mapped[datetime] = mapped_column(default=now)


class Rollout(Base):
    """A candidate on its way through a fleet. The fleet's champion stays until the last wave has passed."""

    __tablename__ = "rollouts"

    id: Mapped[int] = mapped_column(primary_key=True)
    fleet: Mapped[str] = mapped_column(ForeignKey("fleets.name"))
    model: Mapped[str] = mapped_column(ForeignKey("models.id"))
    verdict: Mapped[str] = mapped_column(ForeignKey("verdicts.id"))
    approved: Mapped[bool]
    """Without an approval it ends after the shadow."""
    status: Mapped[RolloutStatus] = mapped_column(String, default="running")
    stage: Mapped[int]
    """0 is the shadow, 1 the canary, and the waves follow."""
    stage_id: Mapped[str]
    devices: Mapped[list[str]]
    """Those that take part in this stage."""
    excluded: Mapped[list[str]]
    paused_by: Mapped[str | None]
    outcome: Mapped[str] = mapped_column(default="")
    """How it ended, in words."""


class SignedMetadata(Base):
    """A TUF metadata file. Kept here, it changes in the same transaction as the champion that it names."""

    __tablename__ = "signed_metadata"

    role: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    content: Mapped[bytes]


class Device(Base):
    """An edge device. Only the hashes of its token and credential are kept."""

    __tablename__ = "devices"

    name: Mapped[str] = mapped_column(primary_key=True)
    fleet: Mapped[str] = mapped_column(ForeignKey("fleets.name"))
    token_hash: Mapped[str] = mapped_column(unique=True)
    token_expires_at: Mapped[datetime]
    root_version: Mapped[int]
    """The TUF root that its token pins."""
    credential_hash: Mapped[str | None] = mapped_column(unique=True)
    """Empty until the token is used."""
    revoked_at: Mapped[datetime | None]
    report: Mapped[dict[str, Any] | None]
    """Its last `Report`."""
    reported_at: Mapped[datetime | None]
    """By the hub's clock."""
