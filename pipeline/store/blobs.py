"""Files named by their content."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes, write_atomically


@dataclass(frozen=True)
class Blobs:
    """Write a blob before the row that names it: a crash then leaves a spare file, never a missing one."""

    root: Path
    suffix: str = ""

    def path(self, digest: str) -> Path:
        """Where a blob lies."""
        return self.root / digest[:2] / f"{digest}{self.suffix}"

    def put(self, content: bytes) -> str:
        """Store `content`, once, and return its hash."""
        digest = hash_bytes(content)
        if not self.path(digest).exists():
            write_atomically(self.path(digest), content)
        return digest

    def get(self, digest: str) -> bytes:
        """A blob, checked against its name."""
        path = self.path(digest)
        if path.exists() and hash_bytes(content := path.read_bytes()) == digest:
            return content
        raise UserError(f"{path} is missing or damaged. Restore it from a backup.")
