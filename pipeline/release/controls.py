"""A release manager's hold on a rollout that is under way."""

from typing import Any

from sqlalchemy.orm import Session

from pipeline.core.errors import UserError
from pipeline.release.rollout import fleet_progress
from pipeline.release.signing import publishing
from pipeline.release.stages import open_rollouts
from pipeline.release.steering import steer
from pipeline.store.store import Store
from pipeline.store.tables.release import Decision, Device, Rollout


def pause(store: Store, fleet: str, by: str, reason: str = "") -> dict[str, Any]:
    """Keep a rollout in its stage. A breach still rolls it back. Returns the rollout, as `fleet_progress` has it."""
    store.champion(fleet)
    with publishing(store) as session:
        rollout = _under_way(session, fleet)
        if rollout.paused_by is None:
            rollout.paused_by = by
            session.add(Decision(action="pause", by=by, reason=reason, fleet=fleet, model=rollout.model))
    return _steered(store, fleet)


def resume(store: Store, fleet: str, by: str, reason: str = "") -> dict[str, Any]:
    """End a manager's pause. One that a silent device causes ends when that device reports or is excluded."""
    store.champion(fleet)
    with publishing(store) as session:
        rollout = _under_way(session, fleet)
        if rollout.paused_by is not None:
            rollout.paused_by = None
            session.add(Decision(action="resume", by=by, reason=reason, fleet=fleet, model=rollout.model))
    return _steered(store, fleet)


def exclude(store: Store, names: list[str], by: str, reason: str) -> dict[str, Any]:
    """Go on without some devices of one fleet. They run the champion, and get the candidate if it becomes that."""
    if not reason.strip():
        raise UserError("Excluding a device needs a reason. Give one with --reason.")
    with publishing(store) as session:
        fleets = {_fleet_of(session, name) for name in names}
        if len(fleets) != 1:
            raise UserError("Name devices of one fleet at a time.")
        rollout = _under_way(session, fleet := fleets.pop())
        for name in sorted(set(names) - set(rollout.excluded)):
            rollout.excluded = [*rollout.excluded, name]
            session.add(Decision(action="exclude", by=by, reason=reason, fleet=fleet, model=rollout.model, device=name))
        rollout.devices = [name for name in rollout.devices if name not in names]
    return _steered(store, fleet)


def _fleet_of(session: Session, name: str) -> str:
    if device := session.get(Device, name):
        return device.fleet
    raise UserError(f"No device is named {name!r}. `helmetloop fleet status` lists them.")


def _under_way(session: Session, fleet: str) -> Rollout:
    if rollout := open_rollouts(session).get(fleet):
        return rollout
    raise UserError(f"No rollout is under way in fleet {fleet}. See `helmetloop release status`.")


def _steered(store: Store, fleet: str) -> dict[str, Any]:
    steer(store)
    return dict(fleet_progress(store)[fleet]["rollout"])
