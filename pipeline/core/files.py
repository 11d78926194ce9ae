"""Content hashes, file names, and writes that a crash cannot leave half done."""

import hashlib
import json
import os
import tempfile
from pathlib import Path


def hash_bytes(content: bytes) -> str:
    """The SHA-256, in hex, that names frames, manifests and bundles."""
    return hashlib.sha256(content).hexdigest()


def hash_file(path: Path) -> str:
    """`hash_bytes` of a file, without holding it in memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def canonical_json(value: object) -> bytes:
    """JSON whose bytes, and so whose hash, depend on the value alone."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def write_atomically(path: Path, content: bytes, *, private: bool = False) -> None:
    """Replace `path` whole or not at all. A private file is readable by its owner alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if not private:
            Path(draft).chmod(0o644)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def printable(text: str) -> str:
    """Text that names a file, made safe to store and print: a file's name need not be valid Unicode."""
    return text.encode(errors="backslashreplace").decode()
