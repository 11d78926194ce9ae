"""The TUF repository: signed statements of each fleet's champion and candidate."""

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
from pipeline.core.messages import Offer, Role, target_path
from pipeline.inference.bundle import MANIFEST_FILE, Manifest
from pipeline.release import keys, stages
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
    """A transaction that ends by signing the releases, so the catalog and what devices are told cannot differ."""
    with store.write() as session:
        fleets = session.scalars(select(Fleet).order_by(Fleet.name).with_for_update()).all()
        if read_metadata(session, Root.type) is None:
            _sign_root(store, session, keys.create_root_key(keys.root_key_path(store.workspace)), 1)
        yield session
        barred, rollouts = sorted(barred_models(session)), stages.open_rollouts(session)
        site = stages.latest_site(store)
        targets: dict[str, TargetFile] = {}
        for fleet in fleets:
            offer = Offer(barred=barred, runtime=site.runtime_of(fleet.name).runtime)
            targets |= _bundle_targets(store, fleet.name, "champion", fleet.champion, offer)
            if rollout := rollouts.get(fleet.name):
                trial = stages.trial_of(rollout)
                offer = Offer(stage=trial.stage, serving=trial.serving, devices=rollout.devices)
                targets |= _bundle_targets(store, fleet.name, "candidate", rollout.model, offer)
        _sign_targets(store, session, targets)


def publish(store: Store) -> None:
    """Sign the releases afresh, which also renews the expiry."""
    with publishing(store):
        pass


def rotate_keys(store: Store, by: str, root_key: Path | None = None) -> dict[str, Any]:
    """Replace the online keys and renew the root. Devices follow at their next poll."""
    with publishing(store) as session:
        root = _sign_root(
            store, session, _present_root_key(store, session, root_key), current_root(session).version + 1
        )
        session.add(Decision(action="rotate-keys", by=by))
    return {"root_version": root.version, "root_expires": root.expires.isoformat()}


def replace_root_key(
    store: Store, by: str, new_key: Path, root_key: Path | None = None, lost: bool = False
) -> dict[str, Any]:
    """Hand trust to the key in `new_key`, which is made if the file is new, and replace the online keys.

    Devices follow, because the old key signs the new root too. If that is `lost`, each must be enrolled again.
    """
    with publishing(store) as session:
        old = None if lost else _present_root_key(store, session, root_key)
        new, present = keys.create_root_key(new_key), current_root(session)
        if new.public_key.keyid in present.roles[Root.type].keyids:
            raise UserError(f"{new_key} holds the present root key. Name a new file.")
        root = _sign_root(store, session, new, present.version + 1, old)
        session.add(Decision(action="replace-root-key", by=by, reason="The old key is lost." if lost else ""))
    return {"root_version": root.version, "root_expires": root.expires.isoformat(), "root_key": str(new_key)}


def read_metadata(session: Session, role: str, version: int | None = None) -> bytes | None:
    """A signed file, by default the role's newest."""
    query = select(SignedMetadata.content).where(SignedMetadata.role == role)
    if version is not None:
        query = query.where(SignedMetadata.version == version)
    return session.scalar(query.order_by(SignedMetadata.version.desc()).limit(1))


def current_root(session: Session) -> Root:
    """The newest root. There is one inside and after `publishing`."""
    return Metadata[Root].from_bytes(read_metadata(session, Root.type) or b"").signed


def published_files(session: Session, fleet: str) -> set[str]:
    """The hashes of the files that are signed for a fleet."""
    content = read_metadata(session, Targets.type)
    targets = Metadata[Targets].from_bytes(content).signed.targets if content else {}
    return {target.hashes["sha256"] for path, target in targets.items() if path.startswith(f"{fleet}/")}


def _bundle_targets(store: Store, fleet: str, role: Role, model: str, offer: Offer) -> dict[str, TargetFile]:
    files = Manifest.model_validate_json(store.artifacts.get(model)).files | {MANIFEST_FILE: model}
    targets = {}
    for file, digest in files.items():
        path = target_path(fleet, role, file)
        targets[path] = TargetFile(store.artifacts.path(digest).stat().st_size, {"sha256": digest}, path)
    custom = offer.model_dump() | {"files": list(files)}
    targets[target_path(fleet, role, MANIFEST_FILE)].unrecognized_fields["custom"] = custom
    return targets


def _present_root_key(store: Store, session: Session, path: Path | None) -> CryptoSigner:
    path = path or keys.root_key_path(store.workspace)
    signer = keys.read_root_key(path)
    if signer.public_key.keyid not in current_root(session).roles[Root.type].keyids:
        raise UserError(f"{path} was replaced, or belongs to another workspace. Give the present key with --root-key.")
    return signer


def _sign_root(
    store: Store, session: Session, root_key: CryptoSigner, version: int, old_key: CryptoSigner | None = None
) -> Root:
    root = Root(version=version, expires=_after(ROOT_LIFETIME))
    root.add_key(root_key.public_key, Root.type)
    for role in ONLINE_ROLES:
        root.add_key(keys.create_online_key(store.workspace, root_key, role, version).public_key, role)
    _add_signed(session, root, *filter(None, [root_key, old_key]))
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


def _add_signed(session: Session, signed: Root | Targets | Snapshot | Timestamp, *signers: CryptoSigner) -> None:
    metadata: Metadata[Any] = Metadata(signed)
    for signer in signers:
        metadata.sign(signer, append=True)
    session.add(SignedMetadata(role=signed.type, version=signed.version, content=metadata.to_bytes()))


def _after(lifetime: timedelta) -> datetime:
    return now().replace(microsecond=0) + lifetime
