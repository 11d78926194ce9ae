"""The console's logins, and what people say of alarms there."""

from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column

from pipeline.store.tables.base import Base, now

Role = Literal["viewer", "engineer", "release-manager"]
"""Each may do all that those before it may."""


class User(Base):
    """One person's login."""

    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[Role] = mapped_column(String)
    password_hash: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class UserSession(Base):
    """A browser that is logged in. Only the hash of its cookie is kept."""

    __tablename__ = "user_sessions"

    token_hash: Mapped[str] = mapped_column(primary_key=True)
    user_name: Mapped[str] = mapped_column(ForeignKey("users.name", ondelete="CASCADE"))
    expires_at: Mapped[datetime]


class AlarmMark(Base):
    """The latest word on whether an alarm showed a bare head."""

    __tablename__ = "alarm_marks"

    alarm_id: Mapped[str] = mapped_column(ForeignKey("alarms.id", ondelete="CASCADE"), primary_key=True)
    genuine: Mapped[bool]
    by: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)
    frame: Mapped[str | None]
    """What its snapshot became for labelling. Masks make this differ from the alarm's own `frame`."""
