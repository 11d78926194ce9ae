"""Sending unlabelled frames to Label Studio."""

from sqlalchemy import exists, select

from pipeline.core.detections import Detections
from pipeline.core.settings.services import Endpoint
from pipeline.core.splits import unit_hash
from pipeline.labeling.client import explained
from pipeline.labeling.project import open_project
from pipeline.labeling.sending import Brief, send_tasks
from pipeline.labeling.tasks import reconcile_tasks
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.frames import UNLABELLED, UNWANTED, Frame
from pipeline.store.tables.labeling import PROJECT, LabelTask, WithdrawnFrame

RECENT_FRAMES = 1000
WANTED = Frame.standing.is_(None) | Frame.standing.not_in(UNWANTED)


def queue_frames(store: Store, server: Endpoint) -> dict[str, int]:
    """Make one task of every frame that has neither a label nor a task, the most useful first.

    Returns how many were `queued`, how many of those came with boxes `pre_drawn`, and how many frames were left
    out because their image is `missing`.
    """
    with explained(server), lease(store, PROJECT, wait=True):
        reconcile_tasks(store, *open_project(store, server), PROJECT)
        priorities = _priorities(store)
        ordered = sorted(filter(store.frames.has, priorities), key=lambda id: -priorities[id])

        def brief(frame: Frame) -> Brief:
            # Boxes on a val or test frame would bend its truth towards the model that it is meant to judge.
            boxes = Detections.from_rows(frame.predictions or () if frame.split == "train" else ())
            return Brief(frame.reason, priorities[frame.id], boxes, store.workspace.params.classes)

        pre_drawn = send_tasks(store, server, PROJECT, ordered, brief)
    return {"queued": len(ordered), "pre_drawn": pre_drawn, "missing": len(priorities) - len(ordered)}


def _priorities(store: Store) -> dict[str, float]:
    """Of the frames to queue. A drill comes first, for its bare heads, and a scored train frame has its hardness.

    Any other borrows that of a random recent frame, which spreads the audit through the queue with no model's say.
    """
    unqueued = UNLABELLED, *(~exists().where(table.frame_id == Frame.id) for table in (LabelTask, WithdrawnFrame))
    wanted = select(Frame.id, Frame.origin, Frame.split, Frame.hardness).where(*unqueued, WANTED).order_by(Frame.id)
    with store.read() as session:
        frames = session.execute(wanted).all()
        scored = select(Frame.hardness).where(Frame.origin == "hard", Frame.hardness.is_not(None))
        recent = list(session.scalars(scored.order_by(Frame.captured_at.desc()).limit(RECENT_FRAMES))) if frames else []

    def priority(id: str, origin: str, split: str, hardness: float | None) -> float:
        if origin == "drill":
            return 1.0
        if split == "train" and hardness is not None:
            return hardness
        draw = unit_hash(f"priority:{id}")
        return float(recent[int(draw * len(recent))] or 0) if recent else draw

    return {frame.id: priority(*frame) for frame in frames}
