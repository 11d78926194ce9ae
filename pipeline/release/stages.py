"""A rollout's steps in the catalog. Callers are inside `publishing`, so devices are told in the same transaction."""

import math
from secrets import token_hex

from sqlalchemy import select
from sqlalchemy.orm import Session

from pipeline.core.errors import UserError
from pipeline.core.messages import Trial
from pipeline.core.settings.rollout import Rollout as RolloutSettings
from pipeline.core.settings.site import Site
from pipeline.core.workspace import Workspace
from pipeline.store.store import Store
from pipeline.store.tables.models import Fleet
from pipeline.store.tables.release import Device, Judgement, Rollout, RolloutStatus

SHADOW, CANARY = 0, 1


def latest_site(store: Store) -> Site:
    """`site.yaml` as it is now, since the hub outlives an edit. A half-made edit must not stop a rollback."""
    try:
        return Workspace(store.workspace.root).site
    except UserError:
        return store.workspace.site


def open_rollouts(session: Session) -> dict[str, Rollout]:
    """By fleet, which has one at most."""
    return {row.fleet: row for row in session.scalars(select(Rollout).where(Rollout.status == "running"))}


def stage_name(rollout: Rollout) -> str:
    """`shadow`, `canary`, `wave 1` and so on."""
    return {SHADOW: "shadow", CANARY: "canary"}.get(rollout.stage, f"wave {rollout.stage - CANARY}")


def trial_of(rollout: Rollout) -> Trial:
    """What the devices of the present stage should report."""
    return Trial(stage=rollout.stage_id, candidate=rollout.model, serving=rollout.stage != SHADOW)


def eligible_devices(session: Session, rollout: Rollout) -> list[Device]:
    """The fleet's enrolled devices that are not excluded, by name."""
    enrolled = (Device.fleet == rollout.fleet, Device.credential_hash.is_not(None), Device.revoked_at.is_(None))
    devices = session.scalars(select(Device).where(*enrolled).order_by(Device.name))
    return [device for device in devices if device.name not in rollout.excluded]


def begin(session: Session, verdict: Judgement, *, approved: bool) -> Rollout:
    """Put a candidate in shadow on its whole fleet."""
    rollout = Rollout(fleet=verdict.fleet, model=verdict.candidate, verdict=verdict.id, approved=approved, excluded=[])
    enter(rollout, SHADOW, [device.name for device in eligible_devices(session, rollout)])
    session.add(rollout)
    return rollout


def enter(rollout: Rollout, stage: int, devices: list[str]) -> None:
    """Start a stage. Its id is drawn, so that no earlier report can count for it, even in a restored catalog."""
    rollout.stage, rollout.stage_id, rollout.devices = stage, token_hex(8), sorted(devices)


def next_size(settings: RolloutSettings, serving: int, total: int) -> int:
    """How many of `total` devices serve in the next stage. A wave that would add none is left out."""
    sizes = [math.ceil(round(share * total, 9)) for share in (settings.canary, *settings.waves)]
    if not serving:
        return max(1, sizes[0])
    return min([size for size in sizes if size > serving], default=total)


def promote(session: Session, rollout: Rollout, outcome: str) -> None:
    """Make the candidate its fleet's champion."""
    fleet = session.get_one(Fleet, rollout.fleet)
    fleet.champion, fleet.proven = rollout.model, session.get_one(Judgement, rollout.verdict).verdict == "pass"
    close(rollout, "done", outcome)


def close(rollout: Rollout, status: RolloutStatus, outcome: str) -> None:
    """End a rollout. Its devices go back to the champion alone at their next poll."""
    rollout.status, rollout.outcome = status, outcome


def close_barred(session: Session, model: str, outcome: str) -> None:
    """End every rollout of a model that was just barred."""
    for rollout in open_rollouts(session).values():
        if rollout.model == model:
            close(rollout, "rolled back", outcome)
