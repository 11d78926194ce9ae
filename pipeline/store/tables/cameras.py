"""What the harvest remembers between runs."""

from datetime import date, datetime
from typing import Any

from sqlalchemy import BigInteger, Double, ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column

from pipeline.core.splits import Split
from pipeline.store.tables.base import Base


class CameraState(Base):
    """A camera's health, as of the last harvest that read it."""

    __tablename__ = "camera_states"

    name: Mapped[str] = mapped_column(primary_key=True)
    reader: Mapped[str]
    """The one read that may record progress. A newer read takes over, so a killed one blocks nobody."""
    state: Mapped[str] = mapped_column(default="not read yet")
    cause: Mapped[str] = mapped_column(default="")
    checked_at: Mapped[datetime | None]
    last_frame_at: Mapped[datetime | None]
    unread_from: Mapped[datetime | None]
    """Where an unfinished read stands in the footage. Later budget is held back, so this camera gets its turn."""
    scene: Mapped[bytes | None] = mapped_column(deferred=True)
    """A PNG thumbnail of the last frame that was scored, or that the audit looked at."""
    health: Mapped[bytes | None] = mapped_column(deferred=True)
    """What its `health.Monitor` remembers."""
    notes: Mapped[dict[str, Any] | None]
    """Its `mining.notes.Notes`."""


class FileCursor(Base):
    """How far one still or recording has been read. A row a file, so one that arrives late is never passed over."""

    __tablename__ = "file_cursors"

    camera: Mapped[str] = mapped_column(primary_key=True)
    path: Mapped[str] = mapped_column(primary_key=True)
    """Relative to the camera's folder and percent-encoded, since a file name need not be valid text."""
    size: Mapped[int] = mapped_column(BigInteger)
    modified: Mapped[float] = mapped_column(Double)
    finished: Mapped[bool]
    """At that size and time. A file that changes is opened again."""
    fingerprint: Mapped[str | None]
    """With `started_at` and `second`, a recording's `Bookmark`."""
    started_at: Mapped[datetime | None]
    second: Mapped[int]


class HardCase(Base):
    """A scored train frame that waits for budget. It becomes a `Frame`, or a harder one pushes it out."""

    __tablename__ = "hard_cases"

    id: Mapped[str] = mapped_column(primary_key=True)
    day: Mapped[date] = mapped_column(index=True)
    plant: Mapped[str]
    camera: Mapped[str]
    group: Mapped[str]
    captured_at: Mapped[datetime]
    width: Mapped[int]
    height: Mapped[int]
    night: Mapped[bool]
    hardness: Mapped[float]
    reason: Mapped[str]
    scored_by: Mapped[str]
    predictions: Mapped[list[dict[str, Any]]]
    jpeg: Mapped[bytes]
    """Here and not in the blobs, so that a picture that is not chosen goes with its row."""


class Spending(Base):
    """Hard cases kept from one camera on one UTC day of footage. Erasing a frame refunds nothing."""

    __tablename__ = "spending"

    day: Mapped[date] = mapped_column(primary_key=True)
    plant: Mapped[str] = mapped_column(primary_key=True)
    camera: Mapped[str] = mapped_column(primary_key=True)
    frames: Mapped[int]
    night_frames: Mapped[int] = mapped_column(server_default="0")
    """Those of `frames` that are from the night."""


class Likeness(Base):
    """What a waiting or recently kept hard case looks like. It goes when its case or its frame does."""

    __tablename__ = "likenesses"

    id: Mapped[str] = mapped_column(primary_key=True)
    case_id: Mapped[str | None] = mapped_column(ForeignKey("hard_cases.id", ondelete="CASCADE"), index=True)
    frame_id: Mapped[str | None] = mapped_column(ForeignKey("frames.id", ondelete="CASCADE"), index=True)
    """One of the two is set, and equals `id`."""
    camera: Mapped[str] = mapped_column(index=True)
    captured_at: Mapped[datetime]
    x: Mapped[float | None]
    y: Mapped[float | None]
    """Where the hardest thing in it is, from 0 to 1."""
    sketch: Mapped[bytes]


class Habit(Base):
    """How a camera's picture looked in one UTC half hour of recent days."""

    __tablename__ = "habits"

    camera: Mapped[str] = mapped_column(primary_key=True)
    half_hour: Mapped[int] = mapped_column(primary_key=True)
    glances: Mapped[bytes]


class Drift(Base):
    """A stretch of footage in which a camera's picture was unlike its own past."""

    __tablename__ = "drifts"

    camera: Mapped[str] = mapped_column(primary_key=True)
    since: Mapped[datetime] = mapped_column(primary_key=True)
    until: Mapped[datetime] = mapped_column(index=True)
    kind: Mapped[str]


class Drill(Base):
    """One view of a staged walk-through or an incident. It owns its area from `start` to `end`."""

    __tablename__ = "drills"

    plant: Mapped[str] = mapped_column(primary_key=True)
    area: Mapped[str] = mapped_column(primary_key=True)
    """Empty for a recording from none of the cameras, which owns the whole plant."""
    start: Mapped[datetime] = mapped_column(primary_key=True)
    end: Mapped[datetime] = mapped_column(primary_key=True)
    event: Mapped[str]
    split: Mapped[Split] = mapped_column(String)
    """The same for all views of an event."""
