"""What the harvests have left in the catalog: each camera's health and drift, and the gate's evidence."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

from sqlalchemy import func, select

from pipeline.mining.notes import AFTERMATH, CAUSES
from pipeline.mining.tallies import Tally, count_test_frames, tally_labels
from pipeline.store.store import Store
from pipeline.store.tables.cameras import CameraState, Drift
from pipeline.store.tables.datasets import VersionedFrame
from pipeline.store.tables.frames import Annotation, Frame

RETRAIN_LABELS = 10
"""New labels from a drifting camera that are worth a retrain."""
_USABLE = Frame.standing.is_distinct_from("withheld")


def camera_states(store: Store) -> list[dict[str, Any]]:
    """For each camera of `site.yaml`: `name`, `plant`, `state`, `cause`, and ISO `last_frame_at` and `checked_at`.

    The state is `ok`, `disabled`, `not read yet`, a `Fault` or a `Sickness`. No camera is contacted.
    """
    times = CameraState.last_frame_at, CameraState.checked_at
    with store.read() as session:
        found = session.execute(select(CameraState.name, CameraState.state, CameraState.cause, *times))
        rows = {row.name: row for row in found}
    states = []
    for camera in store.workspace.site.cameras:
        row = rows.get(camera.name) or CameraState(state="not read yet", cause="")
        states.append(
            {
                "name": camera.name,
                "plant": camera.plant,
                "state": row.state if camera.enabled else "disabled",
                "cause": row.cause if camera.enabled else "",
                "last_frame_at": row.last_frame_at and row.last_frame_at.isoformat(),
                "checked_at": row.checked_at and row.checked_at.isoformat(),
            }
        )
    return states


def drift_alerts(store: Store) -> list[dict[str, Any]]:
    """The enabled cameras that drifted in their last week of footage.

    Each has `camera`, `plant`, `kind`, `cause`, ISO `since` and `until`, its train frames `labelled` since then, and
    whether enough of those are in no dataset version yet to `retrain`.
    """
    plants = {camera.name: camera.plant for camera in store.workspace.site.cameras if camera.enabled}
    drifts = select(Drift, CameraState.last_frame_at).join(CameraState, CameraState.name == Drift.camera)
    counts = select(func.count(), func.count(VersionedFrame.frame_id)).join_from(Frame, Annotation)
    recent, alerts = defaultdict(list), []
    with store.read() as session:
        for drift, last_frame_at in session.execute(drifts.order_by(Drift.camera, Drift.since)):
            if drift.camera in plants and last_frame_at and last_frame_at - drift.until <= AFTERMATH:
                recent[drift.camera].append(drift)
        for camera, own in recent.items():
            first, last = own[0], own[-1]
            since_then = Frame.camera == camera, Frame.captured_at >= first.since, Frame.split == "train"
            query = counts.outerjoin(VersionedFrame, VersionedFrame.frame_id == Frame.id).where(*since_then, _USABLE)
            labelled, versioned = session.execute(query).one()
            alerts.append(
                {
                    "camera": camera,
                    "plant": plants[camera],
                    "kind": last.kind,
                    "cause": CAUSES[last.kind],
                    "since": first.since.isoformat(),
                    "until": last.until.isoformat(),
                    "labelled": labelled,
                    "retrain": labelled - versioned >= RETRAIN_LABELS,
                }
            )
    return alerts


def evidence(store: Store, tally: Tally | None = None) -> dict[str, Any]:
    """The bare heads in the test split, over all and for each of `plants`, against the least that a pass needs.

    `heads` counts boxes, `groups` the independent hours and drills that hold them, and `unlabelled` the test frames
    that may hold more. `groups_needed` is the gate's minimum; models that disagree need more.
    """
    gate, tally = store.workspace.params.gate, tally or tally_labels(store)
    unlabelled = count_test_frames(store) - Counter(tally.answered)

    def row(plants: Collection[str], needed: int) -> dict[str, int]:
        return {
            "heads": sum(tally.heads.get(plant, 0) for plant in plants),
            "groups": sum(map(tally.count_groups, plants)),
            "groups_needed": needed,
            "unlabelled": sum(unlabelled[plant] for plant in plants),
        }

    plants = [{"plant": name, **row([name], gate.min_plant_groups)} for name in store.workspace.site.plants]
    return {"plants": plants, **row({*tally.heads, *unlabelled}, gate.min_groups)}
