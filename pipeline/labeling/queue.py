"""Sending unlabelled frames to Label Studio."""

from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from sqlalchemy import exists, select

from pipeline.core.detections import Detections, box_area
from pipeline.core.settings.services import Endpoint
from pipeline.core.splits import unit_hash
from pipeline.core.workspace import Workspace
from pipeline.labeling.client import BATCH, Json, explained
from pipeline.labeling.images import image_urls
from pipeline.labeling.project import PRE_DRAWN, PROJECT, open_project
from pipeline.labeling.regions import to_regions
from pipeline.labeling.tasks import reconcile_tasks, record_tasks
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.frames import Annotation, Frame
from pipeline.store.tables.labeling import LabelTask

RECENT_FRAMES = 1000


def queue_frames(store: Store, server: Endpoint) -> dict[str, int]:
    """Make one task of every frame that has neither a label nor a task, the most useful first.

    Returns how many were `queued`, how many of those came with boxes `pre_drawn`, and how many frames were left
    out because their image is `missing`.
    """
    summary = {"queued": 0, "pre_drawn": 0, "missing": 0}
    with explained(server), lease(store, PROJECT, wait=True):
        client, project = open_project(store, server)
        reconcile_tasks(store, client, project)
        priorities = _priorities(store)
        ordered = sorted(filter(lambda id: store.frames.path(id).exists(), priorities), key=lambda id: -priorities[id])
        summary["missing"] = len(priorities) - len(ordered)
        for start in range(0, len(ordered), BATCH):
            ids = ordered[start : start + BATCH]
            with store.read() as session:
                frames = {frame.id: frame for frame in session.scalars(select(Frame).where(Frame.id.in_(ids)))}
            urls = image_urls(store, server, client, project, ids)
            tasks = [_task(store.workspace, frames[id], url, priorities[id]) for id, url in zip(ids, urls, strict=True)]
            reply: Any = client.projects.import_tasks(project, request=tasks, return_task_ids=True)  # type: ignore[arg-type]
            with store.write() as session:
                record_tasks(session, dict(zip(reply.task_ids, ids, strict=True)))
            summary["queued"] += len(tasks)
            summary["pre_drawn"] += sum("predictions" in task for task in tasks)
    return summary


def _priorities(store: Store) -> dict[str, float]:
    """Of the frames to queue. A scored frame has its hardness.

    Any other borrows that of a random recent frame, which spreads the audit through the queue with no model's say.
    """
    unqueued = (~exists().where(Annotation.frame_id == Frame.id), ~exists().where(LabelTask.frame_id == Frame.id))
    with store.read() as session:
        frames = session.execute(select(Frame.id, Frame.hardness).where(*unqueued).order_by(Frame.id)).all()
        scored = select(Frame.hardness).where(Frame.origin == "hard", Frame.hardness.is_not(None))
        recent = list(session.scalars(scored.order_by(Frame.captured_at.desc()).limit(RECENT_FRAMES))) if frames else []

    def borrowed(id: str) -> float:
        draw = unit_hash(f"priority:{id}")
        return float(recent[int(draw * len(recent))] or 0) if recent else draw

    return {id: borrowed(id) if hardness is None else hardness for id, hardness in frames}


def _task(workspace: Workspace, frame: Frame, image: str, priority: float) -> Json:
    classes = workspace.params.classes
    regions = to_regions(_boxes_to_pre_draw(frame, classes), frame.width, frame.height)
    data = {
        "image": image,
        "priority": round(priority, 3),
        "plant": frame.plant,
        "camera": frame.camera,
        "captured_at": frame.captured_at and frame.captured_at.isoformat(),
        "reason": frame.reason,
        "caption": _caption(workspace, frame),
        "frame": frame.id,
        "classes": ",".join(classes),
        "model": frame.scored_by if regions else None,
    }
    return {"data": data} | ({"predictions": [{"model_version": PRE_DRAWN, "result": regions}]} if regions else {})


def _boxes_to_pre_draw(frame: Frame, classes: Sequence[str]) -> Detections:
    # Boxes on a val or test frame would bend its truth towards the model that it is meant to judge.
    found = Detections.from_rows(frame.predictions or () if frame.split == "train" else ())
    # One box outside the image, or of a class the project lacks, would make Label Studio refuse the whole batch.
    found = Detections(found.boxes.clip(0, [frame.width, frame.height] * 2), found.labels, found.scores)
    return found[np.isin(found.labels, classes) & (box_area(found.boxes) > 0)]


def _caption(workspace: Workspace, frame: Frame) -> str:
    plant = workspace.site.plants.get(frame.plant or "")
    local = frame.captured_at and frame.captured_at.astimezone(ZoneInfo(plant.timezone if plant else "UTC"))
    parts = (frame.plant, frame.camera, f"{local:%Y-%m-%d %H:%M %Z}" if local else None, frame.reason)
    return " · ".join(filter(None, parts)) or "An imported image"
