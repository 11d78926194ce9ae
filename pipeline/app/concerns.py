"""What people should hear of right now, read from the workspace's state."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select

from pipeline.mining.status import camera_states
from pipeline.release.candidates import pending
from pipeline.release.devices import device_states
from pipeline.services.addresses import public_url
from pipeline.services.flow_health import failing_flows
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.release import Decision

ROLLBACK_IS_NEWS = timedelta(days=7)
PATIENCE = timedelta(minutes=15)
"""A camera's restart or one failed harvest is over by then."""


@dataclass(frozen=True)
class Concern:
    """`find` gives a line for each subject. One is told once it has lasted for `patience`."""

    find: Callable[[Store], dict[str, str]]
    patience: timedelta = timedelta(0)


def _approvals(store: Store) -> dict[str, str]:
    return {
        f"{row['fleet']}/{row['model']}": (
            f"Model {row['model'][:12]} waits for a decision in fleet {row['fleet']}. The gate says {row['verdict']}. "
            + _link(store, f"/models/{row['model']}/{row['fleet']}")
        )
        for row in pending(store)
    }


def _rollbacks(store: Store) -> dict[str, str]:
    recent = select(Decision).where(Decision.action == "rollback", Decision.at > now() - ROLLBACK_IS_NEWS)
    with store.read() as session:
        return {
            f"{row.fleet}/{row.model}": (
                f"{row.by} rolled back model {row.model!s:.12} in fleet {row.fleet} at {row.at:%F %R} UTC. {row.reason}"
            )
            for row in session.scalars(recent)
        }


def _cameras(store: Store) -> dict[str, str]:
    return {
        row["name"]: f"Camera {row['name']} at {row['plant']}: {row['state']}. {row['cause']}"
        for row in camera_states(store)
        if row["state"] not in ("ok", "disabled", "not read yet")
    }


def _devices(store: Store) -> dict[str, str]:
    return {
        row["name"]: f"Device {row['name']} of fleet {row['fleet']} is silent. Its cameras may be unwatched."
        for row in device_states(store)
        if row["state"] == "silent"
    }


def _flows(store: Store) -> dict[str, str]:
    return {flow: f"Flow {flow} is failing. {fault}" for flow, fault in failing_flows(store.workspace).items()}


def _link(store: Store, page: str) -> str:
    return url + page if (url := public_url(store.workspace)) else ""


CONCERNS = {
    "rollback": Concern(_rollbacks),
    "approval": Concern(_approvals),
    "camera": Concern(_cameras, PATIENCE),
    "device": Concern(_devices, PATIENCE),
    "flow": Concern(_flows, PATIENCE),
}
