"""Keeping each fleet's champion published, and telling how far it has got."""

from typing import Any

from sqlalchemy import select

from pipeline.inference.bundle import MANIFEST_FILE
from pipeline.release.devices import device_states
from pipeline.release.signing import current_root, published_files, publishing
from pipeline.store.store import Store
from pipeline.store.tables.models import Fleet

SERVING_STATES = ("updated", "lagging", "pinned", "silent")


def roll_out(store: Store) -> dict[str, Any]:
    """Sign the champions, and return `fleets` as `fleet_progress` gives it, `published` and `root_expires`.

    `published` names the fleets whose champion was not signed before. Signing happens every time: it renews the
    expiry, and lifts a restored hub's versions above those that devices have seen.
    """
    with publishing(store) as session:
        fleets = session.scalars(select(Fleet).order_by(Fleet.name)).all()
        new = [row.name for row in fleets if published_files(session, row.name).get(MANIFEST_FILE) != row.champion]
        expires = current_root(session).expires
    return {"published": new, "root_expires": expires.isoformat(), "fleets": fleet_progress(store)}


def fleet_progress(store: Store) -> dict[str, dict[str, Any]]:
    """Per fleet: `champion`, `proven`, and the names of its `updated`, `lagging`, `pinned` and `silent` devices."""
    with store.read() as session:
        fleets: dict[str, dict[str, Any]] = {
            row.name: {"champion": row.champion, "proven": row.proven} | {state: [] for state in SERVING_STATES}
            for row in session.scalars(select(Fleet).order_by(Fleet.name))
        }
    for device in device_states(store):
        if device["state"] in SERVING_STATES:
            fleets[device["fleet"]][device["state"]].append(device["name"])
    return fleets
