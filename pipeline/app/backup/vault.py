"""A folder of backups. Each file is kept once, by its hash, so a backup adds only what is new."""

import gzip
import hashlib
import os
import uuid
import zlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import IO, Annotated

from pydantic import AfterValidator, BaseModel, ValidationError

from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.messages import Digest

FORMAT = 1
SUFFIX = ".json.gz"


def _stays_inside(name: str) -> str:
    if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
        raise ValueError("a path leaves the workspace")
    return name


Relative = Annotated[str, AfterValidator(_stays_inside)]


class _Header(BaseModel):
    format: int = FORMAT


class Backup(_Header):
    """One state of a workspace, as the hashes of its files."""

    created_at: datetime
    catalog: Digest
    """An SQLite file, whatever the workspace's database is."""
    files: dict[Relative, Digest] = {}
    programs: list[Relative] = []
    """The `files` that may be run, such as git's hooks."""
    frames: list[Digest] = []
    artifacts: list[Digest] = []
    dvc: dict[Relative, Digest] = {}
    """By DVC's own name for an object."""
    dvc_runs: dict[Relative, Digest] = {}

    @property
    def name(self) -> str:
        """Names sort by time."""
        return f"{self.created_at:%Y%m%dT%H%M%S.%f}"[:-3] + "Z"

    def hashes(self) -> set[str]:
        """All that it needs."""
        named = (*self.files.values(), *self.dvc.values(), *self.dvc_runs.values())
        return {self.catalog, *self.frames, *self.artifacts, *named}


@dataclass(frozen=True)
class Vault:
    """A backup exists once its list is in `backups`, which is written last."""

    root: Path

    @property
    def journals(self) -> Path:
        """The folder of what happened after the backups."""
        return self.root / "journals"

    def owner(self) -> str | None:
        """The id of the workspace that it belongs to. None for any other folder, or one that is not mounted."""
        try:
            return (self.root / "workspace-id").read_text()
        except OSError:
            return None

    def claim(self, workspace: str) -> None:
        """Make a new or empty folder this workspace's."""
        if self.owner() is None:
            if self.root.is_file() or any(path.name != "lost+found" for path in self.root.glob("[!.]*")):
                raise UserError(f"{self.root} is in use. Give a new folder, or one with this workspace's backups.")
            self.root.mkdir(exist_ok=True, parents=True)
            self.root.chmod(0o700)
            write_atomically(self.root / "workspace-id", workspace.encode())
        if self.owner() != workspace:
            raise UserError(f"{self.root} holds the backups of another workspace. Give another folder.")

    def names(self) -> list[str]:
        """Its backups, oldest first."""
        return sorted(path.name.removesuffix(SUFFIX) for path in self.root.glob(f"backups/[0-9]*{SUFFIX}"))

    def read(self, name: str) -> Backup:
        """A backup's list."""
        try:
            content = gzip.decompress(self._list(name).read_bytes())
            if (found := _Header.model_validate_json(content).format) > FORMAT:
                raise UserError(f"Backup {name} has format {found}; upgrade helmetloop to open it.")
            return Backup.model_validate_json(content)
        except (gzip.BadGzipFile, EOFError, zlib.error, ValidationError):
            raise UserError(f"{self._list(name)} is damaged. Delete it; the other backups do not need it.") from None

    def write(self, backup: Backup) -> None:
        """Complete a backup."""
        os.sync()  # once, where a million files would each have waited for the disk
        write_atomically(self._list(backup.name), gzip.compress(backup.model_dump_json().encode(), 1), private=True)

    def add(self, source: IO[bytes], known: set[str]) -> tuple[str, int]:
        """Store a file unless its hash is `known`, and return the hash and the bytes that were added."""
        digest = hashlib.file_digest(source, "sha256").hexdigest()  # type: ignore[call-overload]
        if digest in known:
            return digest, 0
        source.seek(0)
        draft = self.scratch / uuid.uuid4().hex
        digest = _copy(source, draft)  # anew, as the file may have changed
        self._object(digest).parent.mkdir(parents=True, exist_ok=True)
        known.add(digest)
        return digest, draft.replace(self._object(digest)).stat().st_size

    def extract(self, digest: str, target: Path, mode: int = 0o600) -> None:
        """Copy a file out, checked against its hash."""
        target.parent.mkdir(parents=True, exist_ok=True)
        if self._object(digest).is_file():
            with self._object(digest).open("rb") as source:
                if _copy(source, target) == digest:
                    target.chmod(mode)
                    return
        raise UserError(f"{self._object(digest)} is missing or damaged. Try another copy, or an earlier --backup.")

    def stored(self) -> set[str]:
        """The hashes of its files."""
        return {path.name for path in self.root.glob("objects/??/" + "?" * 64)}

    def prune(self, keep: int) -> list[str]:
        """Delete all but the newest backups, and what only they or a killed one needed. Returns their names."""
        dropped, kept, spare = self.names()[:-keep], self.names()[-keep:], self.stored()
        for name in kept:
            spare -= self.read(name).hashes()
        for path in (*map(self._list, dropped), *map(self._object, spare)):
            path.unlink()
        return dropped

    @property
    def scratch(self) -> Path:
        """For files that are not whole yet."""
        return self.root / "scratch"

    def _list(self, name: str) -> Path:
        return self.root / "backups" / f"{name}{SUFFIX}"

    def _object(self, digest: str) -> Path:
        return self.root / f"objects/{digest[:2]}/{digest}"


def _copy(source: IO[bytes], target: Path) -> str:
    digest = hashlib.sha256()
    with target.open("wb") as copy:
        while chunk := source.read(1 << 20):
            digest.update(chunk)
            copy.write(chunk)
    return digest.hexdigest()
