"""Frames and their labels."""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey, Index, String, select
from sqlalchemy.orm import Mapped, mapped_column

from pipeline.core.splits import Split
from pipeline.store.tables.base import Base, now

Origin = Literal["hard", "audit", "drill", "import"]
Standing = Literal["queued", "evicted", "withheld"]
UNWANTED: tuple[Standing, ...] = ("evicted", "withheld")
"""Frames with these standings get no task, and lose one that is still waiting."""


class Frame(Base):
    """A stored JPEG, named by its content hash. Its group and split never change."""

    __tablename__ = "frames"
    __table_args__ = (
        Index("ix_frames_camera", "camera", "captured_at"),
        Index("ix_frames_added_at", "added_at", "origin"),
        Index("ix_frames_split", "split", "plant", "standing"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    width: Mapped[int]
    height: Mapped[int]
    origin: Mapped[Origin] = mapped_column(String)
    group: Mapped[str] = mapped_column(index=True)
    split: Mapped[Split] = mapped_column(String)
    plant: Mapped[str | None]
    camera: Mapped[str | None]
    captured_at: Mapped[datetime | None] = mapped_column(index=True)
    night: Mapped[bool | None]
    probability: Mapped[float] = mapped_column(default=1.0)
    """The chance that the audit drew it."""
    hardness: Mapped[float | None]
    """From 0 to 1. Only train frames are scored."""
    reason: Mapped[str] = mapped_column(default="")
    """Why it was kept, in words for the annotator."""
    scored_by: Mapped[str | None]
    predictions: Mapped[list[dict[str, Any]] | None]
    """`Detections.to_rows` of the model in `scored_by`: the boxes to pre-draw."""
    added_at: Mapped[datetime] = mapped_column(default=now)
    standing: Mapped[Standing | None] = mapped_column(String, index=True)
    """A hard case is `queued` until somebody answers it, or until harder ones leave it `evicted` from a full queue.

    A `withheld` frame shows a drill's event from outside that drill, so no dataset version may hold it.
    """


class Annotation(Base):
    """A frame's current labels. No row means unlabelled; no boxes, a confirmed empty scene.

    Earlier states live on in the dataset versions that hold them.
    """

    __tablename__ = "annotations"
    __table_args__ = (Index("ix_annotations_updated_at", "updated_at", "author"),)

    frame_id: Mapped[str] = mapped_column(ForeignKey("frames.id"), primary_key=True)
    boxes: Mapped[list[dict[str, Any]]]
    """`Detections.to_rows`."""
    covers: Mapped[list[str]]
    """The classes that were looked for."""
    author: Mapped[str]
    """A Label Studio login, or `import:` and the source's name."""
    updated_at: Mapped[datetime] = mapped_column(default=now)


UNLABELLED = Frame.id.in_(select(Frame.id).except_(select(Annotation.frame_id)).order_by("id"))
"""Ordered, SQLite merges the two indexes, which is many times quicker than looking up each frame's label."""
