"""The TUF repository: signed statements of each fleet's champion."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from securesystemslib.signer import CryptoSigner  # type: ignore[attr-defined]
from sqlalchemy import delete, select
from sqlalchemy.orm import Session
from tuf.api.metadata import Metadata, MetaFile, Root, Snapshot, TargetFile, Targets, Timestamp  # type: ignore[attr-defined]

from pipeline.core.errors import UserError
from pipeline.core.messages import Offer, target_path
from pipeline.inference.bundle import MANIFEST_FILE, MODEL_FILE, Manifest
from pipeline.release import keys
from pipeline.release.audit import barred_models
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.models import Fleet
from pipeline.store.tables.release import Decision, SignedMetadata

ONLINE_ROLES = (Targets.type, Snapshot.type, Timestamp.type)
ONLINE_LIFETIME = timedelta(days=7)
ROOT_LIFETIME = timedelta(days=5 * 365)


@contextmanager
def publishing(store: Store) -> Iterator[Session]:
    """A transaction that ends by signing the champions, so the catalog and what devices are told cannot differ."""
    with store.write() as session:
        fleets = session.scalars(select(Fleet).order_by(Fleet.name).with_for_update()).all()
        if read_metadata(session, Root.type) is None:
            _sign_root(store, session, keys.create_root_key(store.workspace), 1)
        yield session
        barred = sorted(barred_models(session))
        targets: dict[str, TargetFile] = {}
        for fleet in fleets:
            targets |= _champion_targets(store, fleet, barred)
        _sign_targets(store, session, targets)


def publish(store: Store) -> None:
    """Sign the champions afresh, which also renews the expiry."""
    with publishing(store):
        pass


def rotate_keys(store: Store, by: str, root_key: Path | None = None) -> dict[str, Any]:
    """Replace the online keys and renew the root. Devices follow at their next poll."""
    with publishing(store) as session:
        signer = keys.read_root_key(root_key or keys.root_key_path(store.workspace))
        root = current_root(session)
        if signer.public_key.keyid not in root.roles[Root.type].keyids:
            raise UserError("That root key belongs to another workspace. Give this one's root-key.pem.")
        root = _sign_root(store, session, signer, root.version + 1)
        session.add(Decision(action="rotate-keys", by=by))
    return {"root_version": root.version, "root_expires": root.expires.isoformat()}


def read_metadata(session: Session, role: str, version: int | None = None) -> bytes | None:
    """A signed file, by default the role's newest."""
    query = select(SignedMetadata.content).where(SignedMetadata.role == role)
    if version is not None:
        query = query.where(SignedMetadata.version == version)
    return session.scalar(query.order_by(SignedMetadata.version.desc()).limit(1))


def current_root(session: Session) -> Root:
    """The newest root. There is one inside and after `publishing`."""
    return Metadata[Root].from_bytes(read_metadata(session, Root.type) or b"").signed


def published_files(session: Session, fleet: str) -> dict[str, str]:
    """The hash of each bundle file that is signed for a fleet, by file name."""
    content = read_metadata(session, Targets.type)
    targets = Metadata[Targets].from_bytes(content).signed.targets if content else {}
    found = {file: targets.get(target_path(fleet, "champion", file)) for file in (MANIFEST_FILE, MODEL_FILE)}
    return {file: target.hashes["sha256"] for file, target in found.items() if target}


def _champion_targets(store: Store, fleet: Fleet, barred: list[str]) -> dict[str, TargetFile]:
    network = Manifest.model_validate_json(store.artifacts.get(fleet.champion)).model_sha256
    targets = {}
    for file, digest in ((MANIFEST_FILE, fleet.champion), (MODEL_FILE, network)):
        path = target_path(fleet.name, "champion", file)
        targets[path] = TargetFile(store.artifacts.path(digest).stat().st_size, {"sha256": digest}, path)
    offer = Offer(files=[MANIFEST_FILE, MODEL_FILE], barred=barred)
    targets[target_path(fleet.name, "champion", MANIFEST_FILE)].unrecognized_fields["custom"] = offer.model_dump()
    return targets


def _sign_root(store: Store, session: Session, root_key: CryptoSigner, version: int) -> Root:
    root = Root(version=version, expires=_after(ROOT_LIFETIME))
    root.add_key(root_key.public_key, Root.type)
    for role in ONLINE_ROLES:
        root.add_key(keys.create_online_key(store.workspace, root_key, role, version).public_key, role)
    _add_signed(session, root, root_key)
    return root


def _sign_targets(store: Store, session: Session, targets: dict[str, TargetFile]) -> None:
    online = SignedMetadata.role.in_(ONLINE_ROLES)
    last = max(session.scalars(select(SignedMetadata.version).where(online)), default=0)
    # A counter would go back with a restored catalog, and devices would refuse all that followed as a replay.
    version, expires = max(last + 1, time.time_ns() // 10**6), _after(ONLINE_LIFETIME)
    # The version before this one stays, for devices in the middle of a poll.
    session.execute(delete(SignedMetadata).where(online, SignedMetadata.version < last))
    root = current_root(session)
    for signed in (
        Targets(version=version, expires=expires, targets=targets),
        Snapshot(version=version, expires=expires, meta={"targets.json": MetaFile(version)}),
        Timestamp(version=version, expires=expires, snapshot_meta=MetaFile(version)),
    ):
        _add_signed(session, signed, keys.online_key(store.workspace, root.roles[signed.type].keyids[0]))


def _add_signed(session: Session, signed: Root | Targets | Snapshot | Timestamp, signer: CryptoSigner) -> None:
    metadata: Metadata[Any] = Metadata(signed)
    metadata.sign(signer)
    session.add(SignedMetadata(role=signed.type, version=signed.version, content=metadata.to_bytes()))


def _after(lifetime: timedelta) -> datetime:
    return now().replace(microsecond=0) + lifetime
