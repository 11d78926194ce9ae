"""Imported photos and dataset versions."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from pipeline.store.tables.base import Base, now


class ImportedPhoto(Base):
    """What lets a later import recognise near-duplicates of a frame."""

    __tablename__ = "imported_photos"

    frame_id: Mapped[str] = mapped_column(ForeignKey("frames.id"), primary_key=True)
    name: Mapped[str]
    """The source's name and the file's path in it."""
    thumbnail: Mapped[bytes]
    colours: Mapped[bytes | None]
    twin: Mapped[str | None] = mapped_column(index=True)
    """A near-duplicate in an earlier split, or a camera's in any other. A photo that has one is in no new version."""


class FrameThumbnail(Base):
    """What lets an import recognise near-duplicates of a camera's frame."""

    __tablename__ = "frame_thumbnails"

    frame_id: Mapped[str] = mapped_column(ForeignKey("frames.id", ondelete="CASCADE"), primary_key=True)
    thumbnail: Mapped[bytes]


class DatasetVersion(Base):
    """A version that was pushed and committed."""

    __tablename__ = "dataset_versions"

    id: Mapped[str] = mapped_column(primary_key=True)
    commit: Mapped[str]
    """The first commit that holds it."""
    frames: Mapped[dict[str, Any]]
    """Counts by split."""
    boxes: Mapped[dict[str, Any]]
    """Counts by class."""
    plants: Mapped[dict[str, Any] | None]
    """Frames by plant."""
    erased: Mapped[int] = mapped_column(server_default="0")
    """How many of its frames were erased since."""
    parts: Mapped[list[str] | None]
    """The artifact blobs that hold its manifest. Without them, the blob named by `id` holds all of it."""
    created_at: Mapped[datetime] = mapped_column(default=now)


class VersionedFrame(Base):
    """A frame that some version holds. It stays, even if it loses its labels, until it is erased."""

    __tablename__ = "versioned_frames"

    frame_id: Mapped[str] = mapped_column(ForeignKey("frames.id"), primary_key=True)
