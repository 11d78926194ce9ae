"""Keeping each fleet's release published, and telling how far it has got."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from pipeline.core.settings.site import Site
from pipeline.release.assessment import assess
from pipeline.release.devices import device_states
from pipeline.release.stages import latest_site, stage_name
from pipeline.store.store import Store
from pipeline.store.tables.models import Fleet
from pipeline.store.tables.release import Rollout

SERVING_STATES = ("updated", "waiting", "lagging", "pinned", "silent")


def roll_out(store: Store) -> dict[str, Any]:
    """Take any step that is due and sign. Returns `fleets` as in `fleet_progress`, `published` and `root_expires`.

    `published` names the fleets whose champion was not signed before. Signing happens every time: it renews the
    expiry, and lifts a restored hub's versions above those that devices have seen.
    """
    from pipeline.release.signing import current_root, published_files, publishing  # slow, and `status` signs nothing
    from pipeline.release.steering import steer

    with publishing(store) as session:
        fleets = session.scalars(select(Fleet).order_by(Fleet.name)).all()
        new = [row.name for row in fleets if row.champion not in published_files(session, row.name)]
        expires = current_root(session).expires
    steer(store)
    return {"published": new, "root_expires": expires.isoformat(), "fleets": fleet_progress(store)}


def fleet_progress(store: Store) -> dict[str, dict[str, Any]]:
    """Per fleet: `champion`, `proven`, its latest `rollout` or None, and its devices' names by `SERVING_STATES`."""
    site = latest_site(store)
    with store.read() as session:
        fleets: dict[str, dict[str, Any]] = {
            row.name: {"champion": row.champion, "proven": row.proven, "rollout": _latest(session, row.name, site)}
            | {state: [] for state in SERVING_STATES}
            for row in session.scalars(select(Fleet).order_by(Fleet.name))
        }
    for device in device_states(store):
        if device["state"] in SERVING_STATES:
            fleets[device["fleet"]][device["state"]].append(device["name"])
    return fleets


def _latest(session: Session, fleet: str, site: Site) -> dict[str, Any] | None:
    rollout = session.scalar(select(Rollout).where(Rollout.fleet == fleet).order_by(Rollout.id.desc()).limit(1))
    if rollout is None:
        return None
    described = {
        "model": rollout.model,
        "fleet": fleet,
        "approved": rollout.approved,
        "status": rollout.status,
        "stage": stage_name(rollout),
        "devices": rollout.devices,
        "excluded": rollout.excluded,
        "people": None,
        "people_needed": site.rollout.people,
        "detail": rollout.outcome,
    }
    if rollout.status != "running":
        return described
    found = assess(session, rollout, site)
    return described | {
        "status": "paused" if found.pauses else "running",
        "people": found.counts.candidate.people,
        "detail": " ".join([*found.breaches, *found.pauses, *found.waits]) or "This stage has passed.",
    }
