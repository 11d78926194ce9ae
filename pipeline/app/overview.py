"""The state of the whole loop, for `status`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from sqlalchemy import func, select

from pipeline.labeling.status import queue_state
from pipeline.mining.status import camera_states, drift_alerts, evidence
from pipeline.mining.tallies import tally_labels
from pipeline.release.candidates import pending
from pipeline.release.rollout import fleet_progress
from pipeline.services.lifecycle import states
from pipeline.store.store import Store
from pipeline.store.tables.datasets import DatasetVersion
from pipeline.store.tables.frames import Frame


def overview(store: Store) -> dict[str, Any]:
    """From the catalog, and one health request to each server. No camera or device is contacted."""
    with ThreadPoolExecutor() as pool:  # these three mostly wait, for the servers and the database
        services = pool.submit(states, store.workspace)
        labels, queue = pool.submit(_labels, store), pool.submit(queue_state, store)
        rest = _from_catalog(store) | labels.result()
        return rest | {"services": [asdict(one) for one in services.result()], "queue": queue.result()}


def _labels(store: Store) -> dict[str, Any]:
    tally = tally_labels(store)
    return {"labelled": dict.fromkeys(("train", "val", "test"), 0) | tally.labelled, "evidence": evidence(store, tally)}


def _from_catalog(store: Store) -> dict[str, Any]:
    with store.read() as session:
        frames = session.scalar(select(func.count()).select_from(Frame))
        dataset = session.scalar(select(DatasetVersion.id).order_by(DatasetVersion.created_at.desc()).limit(1))
    return {
        "workspace": str(store.workspace.root),
        "cameras": camera_states(store),
        "drift": drift_alerts(store),
        "frames": frames,
        "dataset": dataset,
        "pending": pending(store),
        "fleets": fleet_progress(store),
    }
