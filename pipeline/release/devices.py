"""Devices as the hub knows them: enrolment, credentials and reports."""

from datetime import datetime, timedelta
from secrets import token_urlsafe
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import select, update

from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes
from pipeline.core.messages import MIN_POLL_SECONDS, Enrolment, Report, Token, Welcome, check_hub_url
from pipeline.core.settings.base import Slug
from pipeline.release.audit import rolled_back_at
from pipeline.release.stages import SHADOW, open_rollouts
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.models import Fleet
from pipeline.store.tables.release import Decision, Device, Rollout

TOKEN_LIFETIME = timedelta(days=7)
MISSED_POLLS = 3
MIN_SILENCE = timedelta(seconds=30)

State = Literal["enrolling", "updated", "waiting", "lagging", "pinned", "silent", "revoked"]


def create_enrolment(store: Store, name: str, fleet: str, hub_url: str, by: str = "helmetloop") -> str:
    """A one-time token for a new device. A name can be used again once it is revoked, or if it never enrolled."""
    from pipeline.release.signing import current_root, publishing, read_metadata  # slow, and `status` signs nothing

    try:
        TypeAdapter(Slug).validate_python(name)
    except ValidationError:
        raise UserError(f"{name!r} cannot name a device. Use up to 64 letters, digits, `-` and `_`.") from None
    check_hub_url(hub_url)
    store.champion(fleet)
    secret = token_urlsafe()
    with publishing(store) as session:
        if known := session.get(Device, name):
            if known.credential_hash and not known.revoked_at:
                raise UserError(f"{name} is enrolled already. To replace it, run `helmetloop fleet revoke {name}`.")
            session.delete(known)
            session.flush()
        device = Device(name=name, fleet=fleet, token_hash=_hash(secret), token_expires_at=now() + TOKEN_LIFETIME)
        device.root_version = current_root(session).version
        session.add_all([device, Decision(action="enroll", by=by, fleet=fleet, device=name)])
        root = hash_bytes(read_metadata(session, "root") or b"")
    return Token(hub=hub_url.rstrip("/"), secret=secret, root=root).encode()


def enrol(store: Store, enrolment: Enrolment) -> Welcome | None:
    """Trade a token for a credential. Only the device that used a token can repeat this; anyone else gets None."""
    from pipeline.release.signing import read_metadata

    credential = _hash(enrolment.credential)
    holder = (Device.token_hash == _hash(enrolment.secret), Device.revoked_at.is_(None))
    with store.read() as session:  # a stranger's guess must not hold up writers
        if session.scalar(select(Device.name).where(*holder)) is None:
            return None
    with store.write() as session:
        if session.scalar(select(Device.name).where(Device.credential_hash == credential)) is None:
            unused = (Device.credential_hash.is_(None), Device.token_expires_at > now())
            session.execute(update(Device).where(*holder, *unused).values(credential_hash=credential))
        if device := session.scalar(select(Device).where(*holder, Device.credential_hash == credential)):
            root = read_metadata(session, "root", device.root_version) or b""
            return Welcome(name=device.name, fleet=device.fleet, root=root.decode())
    return None


def authenticate(store: Store, credential: str) -> Device | None:
    """The device that holds a credential, unless it was revoked."""
    with store.read() as session:
        query = select(Device).where(Device.credential_hash == _hash(credential), Device.revoked_at.is_(None))
        return session.scalar(query)


def record_report(store: Store, device: Device, report: Report) -> None:
    """Keep a device's latest report."""
    with store.write() as session:
        same = Device.credential_hash == device.credential_hash
        session.execute(update(Device).where(same).values(report=report.model_dump(), reported_at=now()))


def revoke(store: Store, name: str, by: str, reason: str = "") -> None:
    """End a device's credential, or its unused token. It goes on detecting with the model that it has."""
    with store.write() as session:
        device = session.get(Device, name)
        if device is None:
            raise UserError(f"No device is named {name!r}. `helmetloop fleet status` lists them.")
        if device.revoked_at is None:
            device.revoked_at = now()
            session.add(Decision(action="revoke", by=by, reason=reason, fleet=device.fleet, device=name))


def last_report(device: Device) -> Report:
    """What a device said last. One that never reported runs nothing."""
    return Report.model_validate(device.report or {"running": None, "poll_seconds": MIN_POLL_SECONDS})


def is_silent(device: Device, report: Report) -> bool:
    """Whether its last report is too old to go by."""
    patience = max(MIN_SILENCE, timedelta(seconds=MISSED_POLLS * report.poll_seconds))
    return device.reported_at is None or now() - device.reported_at > patience


def device_states(store: Store) -> list[dict[str, Any]]:
    """Each device's `name`, `fleet`, `state` and `part` in a rollout, and from its last report what it runs."""
    with store.read() as session:
        rollbacks, rollouts = rolled_back_at(session), open_rollouts(session)
        rows = session.execute(select(Device, Fleet.champion).join(Fleet).order_by(Device.fleet, Device.name))
        return [
            _describe(device, champion, rollouts.get(device.fleet), rollbacks.get(device.fleet))
            for device, champion in rows
        ]


def _describe(device: Device, champion: str, rollout: Rollout | None, rolled_back: datetime | None) -> dict[str, Any]:
    report, part = last_report(device), _part(device, rollout)
    state = _state(device, report, rollout.model if rollout and part == "serving" else champion, rolled_back)
    if state == "updated" and rollout and rollout.approved and part != "serving":
        state = "waiting"
    return {
        "name": device.name,
        "fleet": device.fleet,
        "state": state,
        "part": part,
        "running": report.running,
        "frames": report.frames,
        "detections": sum(report.detections.values()),
        "by_class": report.detections,
        "alarms": report.alarms,
        "comparison": report.comparison.model_dump() if report.comparison else None,
        "problems": report.problems,
        "reported_at": device.reported_at.isoformat(timespec="seconds") if device.reported_at else None,
    }


def _part(device: Device, rollout: Rollout | None) -> str | None:
    if rollout and device.name in rollout.devices:
        return "shadow" if rollout.stage == SHADOW else "serving"
    return "excluded" if rollout and device.name in rollout.excluded else None


def _state(device: Device, report: Report, expected: str, rolled_back: datetime | None) -> State:
    if device.revoked_at:
        return "revoked"
    if device.credential_hash is None:
        return "enrolling"
    if device.reported_at is None or is_silent(device, report):
        return "silent"
    if report.pinned:
        return "pinned"
    # After a rollback, an older report of the restored model says nothing about what the device has loaded since.
    fresh = rolled_back is None or device.reported_at > rolled_back
    return "updated" if fresh and report.running == expected else "lagging"


def _hash(secret: str) -> str:
    return hash_bytes(secret.encode())
