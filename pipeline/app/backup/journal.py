"""What a restore must not undo, kept up to date beside the backups: erasures, rollbacks, devices and signing keys."""

import json
import os
import uuid
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, ValidationError
from sqlalchemy import select

from pipeline.app.backup.vault import Vault
from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.workspace import Workspace
from pipeline.store.store import Store
from pipeline.store.tables.erasures import ErasedFrame, Erasure
from pipeline.store.tables.release import Decision, Device, SignedMetadata

VAULTS_FILE = "backups.json"
ID_SECRET = "workspace-id"


class _Row(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class ErasureRow(_Row):
    """An `Erasure`, with its frames."""

    camera: str | None
    since: datetime | None
    until: datetime | None
    requested_at: datetime
    frames: list[str] = []


class RollbackRow(_Row):
    """A `Decision`."""

    by: str
    reason: str
    fleet: str
    model: str
    at: datetime


class DeviceRow(_Row):
    """A `Device`, without its report."""

    name: str
    fleet: str
    token_hash: str
    token_expires_at: datetime
    root_version: int
    credential_hash: str | None
    revoked_at: datetime | None


class MetadataRow(_Row):
    """A `SignedMetadata`."""

    role: str
    version: int
    content: bytes


class Journal(BaseModel):
    """It holds no picture."""

    erasures: list[ErasureRow]
    rollbacks: list[RollbackRow]
    devices: list[DeviceRow]
    metadata: list[MetadataRow]
    keys: dict[str, str]

    @property
    def version(self) -> int:
        """That of the newest metadata, which only grows."""
        return max((row.version for row in self.metadata), default=0)


def follow(workspace: Workspace, vault: Vault) -> None:
    """Keep a journal in `vault` from now on. Each restored copy has its own, so none overwrites another's."""
    with FileLock(workspace.state / "backups.lock"):
        vaults = {str(each.root): name for each, name in ({vault: uuid.uuid4().hex} | _vaults(workspace)).items()}
        write_atomically(workspace.state / VAULTS_FILE, json.dumps(vaults, indent=2).encode())


def write_journals(store: Store) -> None:
    """Bring each one that can be reached up to date."""
    workspace = store.workspace
    if not (vaults := {vault: name for vault, name in _vaults(workspace).items() if _reaches(workspace, vault)}):
        return
    with FileLock(workspace.state / "backups.lock"):
        content = _journal(store).model_dump_json().encode()
        for vault, name in vaults.items():
            file = vault.journals / f"{name}.json"
            if not file.exists() or file.read_bytes() != content:
                write_atomically(file, content, private=True)


def describe_backups(workspace: Workspace) -> list[str]:
    """For `data forget`, which erases from none of them: a line for each folder that backups were made in."""
    lines = []
    for vault in _vaults(workspace):
        if not _reaches(workspace, vault):
            lines.append(f"Backups in {vault.root}: out of reach, so a restore from there would bring the frames back")
        elif names := vault.names():
            lines.append(f"Backups in {vault.root}: {len(names)}, from {names[0]}. A restore erases the frames again")
    return lines


def read_journals(vault: Vault) -> list[Journal]:
    """Oldest first."""
    journals = []
    for file in vault.journals.glob("[!.]*.json"):
        try:
            journals.append(Journal.model_validate_json(file.read_bytes()))
        except ValidationError:
            raise UserError(f"{file} is damaged. Delete it, and repeat later erasures after the restore.") from None
    return sorted(journals, key=lambda journal: journal.version)


def _vaults(workspace: Workspace) -> dict[Vault, str]:
    file = workspace.state / VAULTS_FILE
    listed = json.loads(file.read_bytes()) if file.exists() else {}
    return {Vault(Path(folder)): name for folder, name in listed.items()}


def _reaches(workspace: Workspace, vault: Vault) -> bool:
    return vault.owner() == workspace.secrets.get(ID_SECRET) and os.access(vault.root, os.W_OK)


def _journal(store: Store) -> Journal:
    with store.read() as session:
        erasures = {row.id: ErasureRow.model_validate(row) for row in session.scalars(select(Erasure))}
        for frame, erasure in session.execute(select(ErasedFrame.id, ErasedFrame.erasure).order_by(ErasedFrame.id)):
            if erasure in erasures:
                erasures[erasure].frames.append(frame)
        rollbacks = session.scalars(select(Decision).where(Decision.action == "rollback").order_by(Decision.id))
        metadata = session.scalars(select(SignedMetadata).order_by(SignedMetadata.version, SignedMetadata.role)).all()
        return Journal.model_validate(
            {
                "erasures": [erasures[id] for id in sorted(erasures)],
                "rollbacks": rollbacks.all(),
                "devices": session.scalars(select(Device).order_by(Device.name)).all(),
                "metadata": metadata,
                "keys": _online_keys(store.workspace, metadata),
            }
        )


def _online_keys(workspace: Workspace, metadata: Sequence[SignedMetadata]) -> dict[str, str]:
    """Those that the newest root names. The root key is not among them."""
    roots = [json.loads(row.content)["signed"] for row in metadata if row.role == "root"]
    names = (f"tuf:{keyid}" for root in roots[-1:] for keyid in root["keys"])
    return {name: key for name in names if (key := workspace.secrets.get(name))}
