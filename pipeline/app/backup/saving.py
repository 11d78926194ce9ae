"""Making a backup while the workspace runs.

Rows are copied before the files that they name, since a file is always written before its row.
"""

import io
import os
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from sqlalchemy import select

from pipeline.app.backup.databases import copy_sqlite, dump_catalog, is_sqlite
from pipeline.app.backup.journal import ID_SECRET, VAULTS_FILE, follow, write_journals
from pipeline.app.backup.vault import Backup, Vault
from pipeline.app.layout import MATCHER, REPORTS
from pipeline.core.errors import UserError
from pipeline.core.progress import Progress
from pipeline.core.workspace import SITE_MEMO
from pipeline.datasets.importing import SCRATCH_FOLDER
from pipeline.datasets.objects import open_objects
from pipeline.datasets.programs import git
from pipeline.datasets.repository import repository_lock
from pipeline.mining.tallies import TALLY_FILE
from pipeline.release.keys import root_key_path
from pipeline.release.signing import read_metadata
from pipeline.services.addresses import SERVERS, existing_url
from pipeline.store.blobs import Blobs
from pipeline.store.catalog import in_batches
from pipeline.store.leases import lease
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.frames import Frame
from pipeline.store.tables.labeling import PROJECT
from pipeline.store.tables.models import Model

CATALOG_FILE = "catalog.db"
_COPIED_OTHERWISE = (CATALOG_FILE, "blobs", "dvc")
_MADE_AGAIN = ("bundles", "checkpoints", "leases", "logs", "prefect", "processes", "runs", str(REPORTS), SCRATCH_FOLDER)
_LEFT_OUT = {*_COPIED_OTHERWISE, *_MADE_AGAIN, "contact-sheet.jpg", SITE_MEMO, TALLY_FILE, VAULTS_FILE}
_PASSING = (".lock", "-wal", "-shm", "-journal")


def back_up(store: Store, folder: Path, keep: int | None = None, progress: Progress | None = None) -> dict[str, Any]:
    """Add a backup to `folder`. With `keep`, older ones then go, unless this one found something `missing`."""
    workspace, vault = store.workspace, Vault(folder.resolve())
    if workspace.is_worker:
        raise UserError("A worker's folder holds only copies, and its cameras' passwords. Back up the hub's workspace.")
    if vault.root.is_relative_to(workspace.root.resolve()):
        raise UserError(f"{folder} is inside the workspace, and would be lost with it. Give a folder on another disk.")
    # An erasure waits, or it would repack shards that are yet to be copied. So does a second backup.
    with lease(store, "forget", wait=True):
        vault.claim(workspace.secrets.ensure(ID_SECRET, lambda: uuid.uuid4().hex))
        follow(workspace, vault)
        shutil.rmtree(vault.scratch, ignore_errors=True)
        vault.scratch.mkdir(mode=0o700)
        try:
            saver = _Saver(store, vault, progress)
            backup = saver.save()
        finally:
            shutil.rmtree(vault.scratch)
        vault.write(backup)
        write_journals(store)
        missing = _missing(store, backup, saver.needed) + saver.corrupted
        dropped = vault.prune(keep) if keep and not missing else []
    return {
        "folder": str(vault.root),
        "backup": backup.name,
        "frames": len(backup.frames),
        "added_bytes": saver.added,
        "deleted": dropped,
        "missing": missing,
        "not_included": _not_included(store),
    }


class _Saver:
    def __init__(self, store: Store, vault: Vault, progress: Progress | None) -> None:
        self.store, self.vault, self.progress = store, vault, progress
        self.last = vault.read(names[-1]) if (names := vault.names()) else None
        # What a killed backup left may not have reached the disk.
        self.known = self.last.hashes() & vault.stored() if self.last else set()
        self.added, self.needed, self.corrupted = 0, set[str](), list[str]()

    def save(self) -> Backup:
        workspace, dump = self.store.workspace, self.vault.scratch / CATALOG_FILE
        state = workspace.state
        with self.store.read() as session:
            self.needed = {*session.scalars(select(Frame.id)), *session.scalars(select(Model.id))}
            self.needed.update(session.scalars(select(Model.weights)))
        with lease(self.store, PROJECT, wait=True):  # so that the catalog and Label Studio agree on the tasks
            started = now()
            dump_catalog(self.store.engine, dump)
            backup = Backup(created_at=started, catalog=self._add_file(dump))
            self._add_files(backup, _walk(state / "label-studio"))
        others = (path for path in state.iterdir() if path.name not in (*_LEFT_OUT, "label-studio"))
        self._add_files(backup, (file for path in others for file in _walk(path)))
        with repository_lock(workspace):
            self._add_files(backup, _repository_files(workspace.root))
        if (workspace.root / ".dvc").exists():
            self._add_dvc(backup)
        backup.artifacts = self._add_blobs(self.store.artifacts)
        backup.frames = self._add_blobs(self.store.frames)
        return backup

    def _add(self, source: IO[bytes]) -> str:
        digest, size = self.vault.add(source, self.known)
        self.added += size
        return digest

    def _add_file(self, path: Path) -> str:
        with path.open("rb") as file:
            return self._add(file)

    def _add_files(self, backup: Backup, paths: Iterator[Path]) -> None:
        for path in paths:
            name, copy = path.relative_to(self.store.workspace.root).as_posix(), self.vault.scratch / "database"
            with suppress(FileNotFoundError):  # such as an alarm's clip that has just expired
                if database := is_sqlite(path):
                    copy.unlink(missing_ok=True)
                    copy_sqlite(path, copy)
                backup.files[name] = self._add_file(copy if database else path)
                backup.programs += [name] * os.access(path, os.X_OK)

    def _add_dvc(self, backup: Backup) -> None:
        earlier = self.last.dvc if self.last else {}
        with open_objects(self.store.workspace) as objects:
            for md5 in objects.names():
                try:
                    if earlier.get(md5) in self.known:
                        backup.dvc[md5] = earlier[md5]
                    elif (content := objects.find(md5)) is not None:
                        backup.dvc[md5] = self._add(io.BytesIO(content))
                except UserError as error:
                    self.corrupted.append(str(error))
            for (_, path), content in objects.runs():
                backup.dvc_runs[path.rpartition("/runs/")[2]] = self._add(io.BytesIO(content))

    def _add_blobs(self, blobs: Blobs) -> list[str]:
        def fetch(digest: str) -> bytes | None:
            try:
                return blobs.get(digest)
            except UserError:
                return None  # deleted meanwhile, or else reported as missing

        present = blobs.in_folder().keys() | blobs.in_bucket()
        new = sorted(present - self.known)
        with ThreadPoolExecutor(8) as pool:
            each = pool.map if blobs.bucket else map
            for first in range(0, len(new), 64):
                batch = new[first : first + 64]
                for digest, content in zip(batch, each(fetch, batch), strict=True):
                    if content is not None:
                        self._add(io.BytesIO(content))
                    elif blobs.has(digest):
                        self.corrupted.append(f"{digest} cannot be read from {blobs.root.name}.")
                if self.progress:
                    self.progress(first, len(new))
        return sorted(present & self.known)


def _walk(path: Path) -> Iterator[Path]:
    """A folder's own files come before its folders', and so MLflow's database before its artifacts."""
    walked = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return (file for file in (path, *walked) if file.is_file() and not file.name.endswith(_PASSING))


def _repository_files(root: Path) -> Iterator[Path]:
    """What git tracks, as it stands, and git itself. DVC's folders come back from its objects."""
    tracked = git(root, "ls-files", "-z").split("\0") if (root / ".git").exists() else []
    names = {"site.yaml", "params.yaml", "dvc.yaml", ".dvc/config.local", *tracked}
    yield from (root / name for name in sorted(names) if (root / name).is_file())
    yield from _walk(root / MATCHER)
    yield from _walk(root / ".git")


def _missing(store: Store, backup: Backup, needed: set[str]) -> list[str]:
    """What the catalog named before the backup and still names, but the backup lacks."""
    lost: list[str] = []
    with store.read() as session:
        for ids in in_batches(needed - backup.hashes()):
            for column in (Frame.id, Model.id, Model.weights):
                found = session.scalars(select(column).where(column.in_(ids)))
                lost += (f"{digest}, of the catalog's {column.class_.__tablename__}, is missing." for digest in found)
    return lost


def _not_included(store: Store) -> list[str]:
    workspace = store.workspace
    with store.read() as session:
        moved = bool(read_metadata(session, "root")) and not root_key_path(workspace).exists()
    servers = [f"The {name} server at {url}" for name in SERVERS if (url := existing_url(workspace, name))]
    return servers + ["The root key, which is kept outside the workspace"] * moved
