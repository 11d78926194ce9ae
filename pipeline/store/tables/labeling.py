"""What the catalog knows of Label Studio."""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey, Index, String, exists
from sqlalchemy.orm import Mapped, mapped_column

from pipeline.store.tables.base import Base
from pipeline.store.tables.frames import Frame

PROJECT = "labelling"
"""The main project's name, and the lease of the jobs that change tasks in either project."""
REVIEW = "review"

TaskState = Literal["waiting", "labelled", "skipped", "invalid", "deleted"]
Cause = Literal["disagreement", "contradiction", "rushed"]


class LabelProject(Base):
    """A Label Studio project, by what it is for."""

    __tablename__ = "label_projects"

    name: Mapped[str] = mapped_column(primary_key=True)
    title: Mapped[str]
    """Unique, and stored before the project is made, so that a run killed in between finds it again."""
    remote_id: Mapped[int | None]
    remote_created_at: Mapped[datetime | None]
    """With the id, this tells the project from one with the same id on another server."""
    classes: Mapped[list[str]]
    """Every class it has ever offered. Label Studio cannot drop one that is in use."""
    synced_to: Mapped[datetime | None]
    """By the server's clock: the newest change at the start of the last whole sync."""


class LabelTask(Base):
    """A task in a project. The row outlives the task, so that a deleted one is not queued again."""

    __tablename__ = "label_tasks"
    __table_args__ = (Index("ix_label_tasks_state", "state", "frame_id", "project"),)

    project: Mapped[str] = mapped_column(ForeignKey("label_projects.name"), primary_key=True)
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    frame_id: Mapped[str | None] = mapped_column(ForeignKey("frames.id", ondelete="SET NULL"), index=True)
    """Empty for a task that shows no frame of the catalog, such as one added by hand."""
    state: Mapped[TaskState] = mapped_column(String, default="waiting")
    problem: Mapped[str | None]
    """Why its annotation is invalid, or how its annotations disagree."""
    seen_at: Mapped[datetime | None]
    """The task's `updated_at` when it was last read."""
    written_at: Mapped[datetime | None]
    """The `updated_at` of the `Annotation` that it gave. While the two are equal, that label is this task's."""
    doubled_at: Mapped[datetime | None]
    """When it was opened to a second person."""


class Opinion(Base):
    """What one person submitted for a frame, as it stands in the labelling project."""

    __tablename__ = "label_opinions"

    frame_id: Mapped[str] = mapped_column(ForeignKey("frames.id", ondelete="CASCADE"), primary_key=True)
    annotation: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    """Its id in Label Studio."""
    annotator: Mapped[str]
    submitted_at: Mapped[datetime] = mapped_column(index=True)
    boxes: Mapped[list[dict[str, Any]]]
    rushed: Mapped[bool]
    """Whether it accepted the pre-drawn boxes implausibly fast."""


class Review(Base):
    """The latest doubt about a frame's label."""

    __tablename__ = "label_reviews"

    frame_id: Mapped[str] = mapped_column(ForeignKey("frames.id", ondelete="CASCADE"), primary_key=True)
    cause: Mapped[Cause] = mapped_column(String)
    boxes: Mapped[list[dict[str, Any]]]
    """What the reviewer starts from: the label, with every disputed box as `unsure`."""
    state: Mapped[Literal["due", "sent", "dropped"]] = mapped_column(String)
    """Unless it is `sent`, any task that it has is out of date."""
    reviewer: Mapped[str | None]
    """Once somebody has reviewed the frame, the labelling project no longer changes its label."""


class LabelCheck(Base):
    """The last model that a train frame's label was compared with."""

    __tablename__ = "label_checks"

    frame_id: Mapped[str] = mapped_column(ForeignKey("frames.id", ondelete="CASCADE"), primary_key=True)
    model: Mapped[str]


class WithdrawnFrame(Base):
    """A frame that was taken out of Label Studio, and is not sent there again."""

    __tablename__ = "label_withdrawals"

    frame_id: Mapped[str] = mapped_column(ForeignKey("frames.id", ondelete="CASCADE"), primary_key=True)


PUT_ASIDE = exists().where(LabelTask.frame_id == Frame.id, LabelTask.state != "waiting")
"""A frame whose task somebody has answered, skipped or deleted."""
