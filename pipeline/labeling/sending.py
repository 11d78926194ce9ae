"""Making tasks of frames, in either project."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
from sqlalchemy import select

from pipeline.core.detections import UNSURE, Detections
from pipeline.core.settings.services import Endpoint
from pipeline.core.workspace import Workspace
from pipeline.labeling.client import BATCH, Json, batches, call
from pipeline.labeling.images import image_urls
from pipeline.labeling.interface import TASK_LIST
from pipeline.labeling.outcomes import inside
from pipeline.labeling.project import PRE_DRAWN, open_project
from pipeline.labeling.regions import to_regions
from pipeline.labeling.tasks import record_tasks
from pipeline.store.store import Store
from pipeline.store.tables.frames import Frame


@dataclass(frozen=True)
class Brief:
    """What a task shows with its frame."""

    reason: str
    priority: float
    boxes: Detections
    classes: Sequence[str]
    """Those that the label will be taken to cover."""


def send_tasks(
    store: Store, server: Endpoint, name: str, frames: Sequence[str], brief: Callable[[Frame], Brief]
) -> int:
    """Add a task for each frame, in order, and return how many came with boxes. Hold the `PROJECT` lease."""
    if not frames:
        return 0
    client, project = open_project(store, server, name)
    if not client.views.list(project=project):  # Label Studio drops a project's tabs with its last task
        client.views.create(project=project, data=TASK_LIST)
    pre_drawn = 0
    for ids in batches(frames, BATCH):
        with store.read() as session:
            rows = {frame.id: frame for frame in session.scalars(select(Frame).where(Frame.id.in_(ids)))}
        urls = image_urls(store, server, client, project, ids)
        tasks = [_task(store.workspace, rows[id], url, brief(rows[id])) for id, url in zip(ids, urls, strict=True)]
        reply = call(client, "POST", f"api/projects/{project}/import", params={"return_task_ids": True}, json=tasks)
        with store.write() as session:
            record_tasks(session, name, dict(zip(reply["task_ids"], ids, strict=True)))
        pre_drawn += sum("predictions" in task for task in tasks)
    return pre_drawn


def regions_to_show(boxes: Detections, frame: Frame, classes: Collection[str]) -> list[Json]:
    """One box outside the image, or of a class that the project lacks, would make Label Studio refuse a batch."""
    return to_regions(inside(boxes[np.isin(boxes.labels, [*classes, UNSURE])], frame), frame.width, frame.height)


def _task(workspace: Workspace, frame: Frame, image: str, brief: Brief) -> Json:
    regions = regions_to_show(brief.boxes, frame, brief.classes)
    data = {
        "image": image,
        "priority": round(brief.priority, 3),
        "plant": frame.plant,
        "camera": frame.camera,
        "captured_at": frame.captured_at and frame.captured_at.isoformat(),
        "reason": brief.reason,
        "caption": _caption(workspace, frame, brief.reason),
        "frame": frame.id,
        "classes": ",".join(brief.classes),
    }
    return {"data": data} | ({"predictions": [{"model_version": PRE_DRAWN, "result": regions}]} if regions else {})


def _caption(workspace: Workspace, frame: Frame, reason: str) -> str:
    plant = workspace.site.plants.get(frame.plant or "")
    local = frame.captured_at and frame.captured_at.astimezone(ZoneInfo(plant.timezone if plant else "UTC"))
    parts = (frame.plant, frame.camera, f"{local:%Y-%m-%d %H:%M %Z}" if local else None, reason)
    return " · ".join(filter(None, parts)) or "An imported image"
