"""The cameras, and drawing their zones and masks."""

from collections import Counter
from datetime import datetime, timedelta
from itertools import islice
from typing import Annotated, Any

from cronsim import CronSim
from fastapi import Form, HTTPException, Request, Response
from pydantic import BaseModel, ValidationError
from sqlalchemy import select

from pipeline.app.camera_check import accept_view
from pipeline.app.mutes import silences
from pipeline.cameras.inventory import Entry, edit_camera
from pipeline.core.errors import UserError
from pipeline.core.settings.cameras import Camera, Polygon
from pipeline.mining.rows import camera_named
from pipeline.mining.status import camera_states, drift_alerts
from pipeline.store.store import Store
from pipeline.store.tables.alarms import Assignment
from pipeline.store.tables.base import now
from pipeline.store.tables.release import Decision, Device
from pipeline.web.console.access import Engineer
from pipeline.web.console.pages import PageNumber, go_to, new_router, render
from pipeline.web.console.wording import by_urgency, tone
from pipeline.web.settings import CurrentStore

router = new_router()

CAMERAS_SHOWN = 24
MISSED_HARVESTS, LEAST_PATIENCE = 3, timedelta(hours=1)
OVERDUE = "The harvest has not read it lately, so its health is unknown. Check the scheduler and the plant's worker."


class Shapes(BaseModel):
    """What the editor draws."""

    zone: Polygon | None
    masks: list[Polygon]

    @classmethod
    def of(cls, camera: Camera) -> "Shapes":
        """As `site.yaml` has them."""
        return cls(zone=camera.zone, masks=camera.masks)


def camera_rows(store: Store) -> list[dict[str, Any]]:
    """`camera_states`, the worst first, each with its `tone`, any `drift` and the `device` that watches it.

    An old `ok` becomes `overdue`. An enabled camera without a device is `unwatched`.
    """
    drifts, due = {alert["camera"]: alert for alert in drift_alerts(store)}, _overdue_before(store)
    rows, watchers = camera_states(store), _watchers(store)
    for row in rows:
        row.update(drift=drifts.get(row["name"]), device=watchers.get(row["name"]))
        row["unwatched"] = row["state"] != "disabled" and row["device"] is None
        if row["state"] == "ok" and due and datetime.fromisoformat(row["checked_at"] or due.isoformat()) < due:
            row.update(state="overdue", cause=OVERDUE)
        elif row["state"] == "ok" and row["drift"]:
            row.update(state="drifting", cause=row["drift"]["cause"])
        row["tone"] = tone(row["state"])
    return by_urgency(rows)


@router.get("/cameras")
def cameras(
    request: Request, store: CurrentStore, state: str = "", plant: str = "", search: str = "", page: PageNumber = 1
) -> Response:
    """Thumbnails, with the cameras that need attention first."""
    rows = [
        row
        for row in camera_rows(store)
        if plant in ("", row["plant"]) and search.strip().casefold() in row["name"].casefold()
    ]
    chosen = [row for row in rows if not state or state in _tabs(row)][(page - 1) * CAMERAS_SHOWN :]
    return render(
        request,
        "cameras",
        cameras=chosen[:CAMERAS_SHOWN],
        counts=Counter(tab for row in rows for tab in _tabs(row)),
        total=len(rows),
        plants=list(store.workspace.site.plants),
        chosen={"state": state, "plant": plant, "search": search},
        page=page,
        more=len(chosen) > CAMERAS_SHOWN,
    )


@router.get("/camera")
def camera_page(request: Request, store: CurrentStore, name: str) -> Response:
    """One camera. Its name may hold a slash, so it is no part of the path."""
    camera = camera_named(store.workspace.site, name)
    return render(
        request,
        "camera",
        camera=camera,
        row=next(row for row in camera_rows(store) if row["name"] == name),
        mutes=[mute for mute in silences(store) if mute.camera == name],
        shapes=Shapes.of(camera).model_dump_json(),
    )


@router.post("/camera/shapes", status_code=204)
def save_shapes(
    store: CurrentStore, user: Engineer, name: str, shapes: Annotated[str, Form()], seen: Annotated[str, Form()]
) -> None:
    """Replace the zone and the masks, unless they are no longer those `seen`: that could uncover another's mask."""
    camera = camera_named(store.workspace.site, name)
    try:
        new, old = Shapes.model_validate_json(shapes), Shapes.model_validate_json(seen)
    except ValidationError:
        raise HTTPException(422, "A shape is a list of corners, each two numbers.") from None
    if old != Shapes.of(camera):
        raise UserError("Somebody changed this camera's zone or masks meanwhile. Reload the page to see them.")
    if new == old:
        return
    edit_camera(store.workspace, Entry(name, zone=new.zone or [], masks=new.masks, unmask=True))
    changes = {
        "zone set": new.zone and new.zone != old.zone,
        "zone removed": old.zone and not new.zone,
        "masks added": any(mask not in old.masks for mask in new.masks),
        "masks removed or changed": any(mask not in new.masks for mask in old.masks),
    }
    with store.write() as session:
        reason = f"Camera {name}: {', '.join(change for change, made in changes.items() if made)}."
        session.add(Decision(action="redraw", by=user.name, reason=reason))


@router.post("/camera/accept")
def accept(request: Request, store: CurrentStore, _: Engineer, name: str) -> Response:
    """Take a moved camera's view as its own."""
    accept_view(store, name)
    return go_to(f"/camera?{request.url.query}")


def _tabs(row: dict[str, Any]) -> list[str]:
    return [row["state"], "unwatched"] if row["unwatched"] else [row["state"]]


def _watchers(store: Store) -> dict[str, str]:
    """By camera. An assignment outlasts its device's revocation and its camera's move to another fleet."""
    fleets = {camera.name: camera.fleet for camera in store.workspace.site.cameras if camera.enabled}
    query = select(Assignment.camera, Device.name, Device.fleet).join(Device, Device.name == Assignment.device)
    with store.read() as session:
        rows = session.execute(query.where(Device.credential_hash.is_not(None), Device.revoked_at.is_(None)))
        return {camera: device for camera, device, fleet in rows if fleets.get(camera) == fleet}


def _overdue_before(store: Store) -> datetime | None:
    if (schedule := store.workspace.site.schedules.harvest) is None:
        return None
    return min([now() - LEAST_PATIENCE, *islice(CronSim(schedule, now(), reverse=True), MISSED_HARVESTS)])
