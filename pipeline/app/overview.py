"""The state of the whole loop, for `status`."""

from dataclasses import asdict
from typing import Any

from sqlalchemy import func, select

from pipeline.labeling.status import queue_state
from pipeline.mining.status import camera_states, drift_alerts, evidence
from pipeline.release.decisions import pending
from pipeline.release.rollout import fleet_progress
from pipeline.services.lifecycle import states
from pipeline.store.store import Store
from pipeline.store.tables.datasets import DatasetVersion
from pipeline.store.tables.frames import Annotation, Frame


def overview(store: Store) -> dict[str, Any]:
    """From the catalog, and one health request to each server. No camera or device is contacted."""
    counts = select(Frame.split, func.count(), func.count(Annotation.frame_id)).outerjoin(Annotation)
    with store.read() as session:
        rows = session.execute(counts.group_by(Frame.split)).all()
        dataset = session.scalar(select(DatasetVersion.id).order_by(DatasetVersion.created_at.desc()).limit(1))
    return {
        "workspace": str(store.workspace.root),
        "services": [asdict(service) for service in states(store.workspace)],
        "cameras": camera_states(store),
        "drift": drift_alerts(store),
        "frames": sum(stored for _, stored, _ in rows),
        "labelled": dict.fromkeys(("train", "val", "test"), 0) | {split: labelled for split, _, labelled in rows},
        "evidence": evidence(store),
        "queue": queue_state(store),
        "dataset": dataset,
        "pending": pending(store),
        "fleets": fleet_progress(store),
    }
