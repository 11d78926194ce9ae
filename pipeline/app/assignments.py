"""Which device watches which camera, and the orders that a device pulls."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import delete, select

from pipeline.app.mutes import silences
from pipeline.cameras.sources import Source
from pipeline.core.errors import UserError
from pipeline.core.settings.cameras import Camera
from pipeline.core.watching import Orders, WatchedCamera
from pipeline.core.workspace import Workspace
from pipeline.mining.audit import even_chance
from pipeline.store.catalog import insert
from pipeline.store.store import Store
from pipeline.store.tables.alarms import Assignment
from pipeline.store.tables.release import Device


def assign(store: Store, device: str, cameras: Sequence[str], remove: bool = False) -> dict[str, Any]:
    """Give cameras to a device, taking them from any other; or with `remove`, take them from it."""
    inventory = {camera.name: camera for camera in store.workspace.site.cameras}
    with store.write() as session:
        row = session.get(Device, device)
        if row is None:
            raise UserError(f"No device is named {device!r}. `helmetloop fleet status` lists them.")
        before = {one.camera: one.device for one in session.scalars(select(Assignment))}
        for name in cameras:
            if remove and before.get(name) != device:
                raise UserError(f"{device} does not watch {name!r}. `helmetloop fleet status` lists its cameras.")
            if remove:
                session.execute(delete(Assignment).where(Assignment.camera == name))
                continue
            _check_fit(row, name, inventory.get(name))
            statement = insert(session, Assignment).values(camera=name, device=device)
            session.execute(statement.on_conflict_do_update(index_elements=["camera"], set_={"device": device}))
    watched = assignments(store).get(device, [])
    return {
        "device": device,
        "cameras": watched,
        "moved": {name: before[name] for name in cameras if before.get(name, device) != device},
        "notes": list(_notes([inventory[name] for name in watched if name in inventory], list(inventory.values()))),
    }


def assignments(store: Store) -> dict[str, list[str]]:
    """The names of each device's cameras."""
    watched = defaultdict(list)
    with store.read() as session:
        for row in session.scalars(select(Assignment).order_by(Assignment.camera)):
            watched[row.device].append(row.camera)
    return dict(watched)


def cameras_of(store: Store, device: Device) -> list[Camera]:
    """What a device should watch now. A camera that was disabled or left its fleet is no longer among them."""
    with store.read() as session:
        names = set(session.scalars(select(Assignment.camera).where(Assignment.device == device.name)))
    inventory = store.workspace.site.cameras
    return [camera for camera in inventory if camera.name in names and camera.enabled and camera.fleet == device.fleet]


def orders_for(store: Store, device: Device) -> Orders:
    """A device's cameras with their logins, and the mutes that could concern it."""
    site, cameras = store.workspace.site, cameras_of(store, device)
    others = {camera.name for camera in site.cameras} - {camera.name for camera in cameras}
    return Orders(
        cameras=[_watched(store.workspace, camera) for camera in cameras],
        mutes=[mute for mute in silences(store) if mute.camera not in others],
        settings=site.edge,
        min_hardness=site.harvest.min_hardness,
        audit_chances={camera.name: even_chance(site, camera) for camera in cameras},
    )


def _watched(workspace: Workspace, camera: Camera) -> WatchedCamera:
    source = Source.of(workspace, camera)
    timezone = workspace.site.plants[camera.plant].timezone
    located = camera.model_copy(update={"url": source.url})  # a relative path means nothing outside the workspace
    return WatchedCamera(camera=located, password=source.password, timezone=timezone)


def _check_fit(device: Device, name: str, camera: Camera | None) -> None:
    if device.revoked_at:
        raise UserError(f"{device.name} is revoked. Enrol it again with `helmetloop fleet enroll {device.name}`.")
    if camera is None:
        raise UserError(f"No camera is named {name!r}. `helmetloop cameras list` shows them.")
    if camera.fleet != device.fleet:
        raise UserError(
            f"Camera {name!r} is in fleet {camera.fleet} and {device.name} in fleet {device.fleet}, whose model was "
            f"not judged on it. Move the camera with `helmetloop cameras edit {name!r} --fleet {device.fleet}`."
        )


def _notes(watched: Sequence[Camera], inventory: Sequence[Camera]) -> Iterator[str]:
    for camera in watched:
        if not camera.enabled:
            yield f"{camera.name} is disabled, so it is not watched until it is enabled."
        if "://" not in camera.url:
            yield f"{camera.name} is no stream: the device reads what lies at that path once, and then stops watching."
    areas = {(camera.plant, camera.area) for camera in watched if camera.cascade}
    for camera in inventory:
        if camera.cascade and camera not in watched and (camera.plant, camera.area) in areas:
            yield f"{camera.name} shares area {camera.area} but not this device, so the cascade cannot consult it."
