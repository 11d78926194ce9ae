"""Files named by their content, in a folder or in S3."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes, write_atomically
from pipeline.store.bucket import Bucket


@dataclass(frozen=True)
class Blobs:
    """Write a blob before the row that names it: a crash then leaves a spare file, never a missing one.

    With a bucket, the folder holds only copies that were asked for by `path`, and blobs from before the bucket.
    """

    root: Path
    suffix: str = ""
    bucket: Bucket | None = None

    def put(self, content: bytes) -> str:
        """Store `content`, once, and return its hash."""
        digest = hash_bytes(content)
        if self.bucket:
            self.bucket.put(self._key(digest), content)
            return digest
        try:
            os.utime(self._file(digest))  # or a spare that is wanted again could be swept away as an old one
        except FileNotFoundError:
            write_atomically(self._file(digest), content)
        return digest

    def get(self, digest: str) -> bytes:
        """A blob, checked against its name."""
        content = self._read_file(digest)
        if content is not None and hash_bytes(content) == digest:
            return content
        content = self.bucket.get(self._key(digest)) if self.bucket else None
        if content is not None and hash_bytes(content) == digest:
            return content
        place = f"{self.bucket.url}/{self._key(digest)}" if self.bucket else self._file(digest)
        raise UserError(f"{place} is missing or damaged. Restore it from a backup.")

    def get_each(self, digests: Sequence[str]) -> Iterator[bytes]:
        """Many blobs in order. From a bucket, several are under way at a time."""
        if not self.bucket:
            yield from map(self.get, digests)
            return
        with ThreadPoolExecutor(8) as pool:
            for first in range(0, len(digests), 64):
                yield from pool.map(self.get, digests[first : first + 64])

    def has(self, digest: str) -> bool:
        """Whether a blob is there, without fetching it."""
        return self._file(digest).exists() or bool(self.bucket and any(self.bucket.keys(self._key(digest))))

    def path(self, digest: str) -> Path:
        """A blob as a file on this machine, for a server to read. From a bucket, it is fetched once."""
        file = self._file(digest)
        if self.bucket and not file.exists():
            write_atomically(file, self.get(digest))
        return file

    def delete(self, digest: str) -> None:
        """Remove a blob, with what a killed write left of it."""
        file = self._file(digest)
        for copy in (file, *file.parent.glob(f".{file.name}.*")):
            copy.unlink(missing_ok=True)
        if self.bucket:
            self.bucket.delete(self._key(digest))

    def in_folder(self) -> dict[str, datetime]:
        """When each blob on this machine, whole or not, was last stored."""
        times = {}
        for file in self.root.glob("??/*"):
            with suppress(FileNotFoundError):  # a draft that became its blob meanwhile
                times[file.name.lstrip(".")[:64]] = datetime.fromtimestamp(file.stat().st_mtime, UTC)
        return times

    def in_bucket(self) -> set[str]:
        """The blobs in the bucket, if there is one."""
        return {PurePosixPath(key).stem for key in self.bucket.keys(f"{self.root.name}/")} if self.bucket else set()

    def upload_missing(self) -> int:
        """Copy to the bucket the sound blobs that only the folder holds, and return how many."""
        missing = self.in_folder().keys() - self.in_bucket() if self.bucket else set()
        contents = filter(None, map(self._read_file, missing))
        return len([self.put(content) for content in contents if hash_bytes(content) in missing])

    def _read_file(self, digest: str) -> bytes | None:
        try:
            return self._file(digest).read_bytes()
        except FileNotFoundError:
            return None

    def _file(self, digest: str) -> Path:
        return self.root / f"{digest[:2]}/{digest}{self.suffix}"

    def _key(self, digest: str) -> str:
        return f"{self.root.name}/{digest[:2]}/{digest}{self.suffix}"
