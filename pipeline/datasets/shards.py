"""Frames packed into tar files, since DVC is slow with many small ones. A shard is written once and named by hash."""

import io
import json
import tarfile
from collections.abc import Callable, Iterable
from pathlib import Path

from pipeline.core.errors import UserError
from pipeline.core.files import canonical_json, hash_bytes, hash_file, write_atomically
from pipeline.core.samples import Location

INDEX_FILE = "index.json"
SHARD_BYTES = 64 * 2**20

Members = dict[str, list[int]]
"""Each frame's offset and size in one shard."""


def pack_frames(data: Path, frames: Iterable[str], read: Callable[[str], bytes]) -> None:
    """Add shards for the frames that `data` lacks, or holds only in a damaged shard. The index is written last."""
    index = _sound_shards(data)
    packed = {frame for members in index.values() for frame in members}
    waiting = [frame for frame in frames if frame not in packed][::-1]
    while waiting:
        content, members = _fill_shard(waiting, read)
        index[shard := hash_bytes(content)] = members
        write_atomically(_shard_path(data, shard), content)
    for file in (data / "shards").glob(f"*{'[0-9a-f]' * 64}.tar*"):  # what a killed run left
        if file.stem not in index:
            file.unlink()
    write_atomically(data / INDEX_FILE, canonical_json({"format": 1, "shards": index}))


def locate_frames(data: Path) -> dict[str, Location]:
    """Where each packed frame lies. Every shard is first checked against its name."""
    locations: dict[str, Location] = {}
    for shard, members in _read_index(data).items():
        path = _shard_path(data, shard)
        if not path.is_file() or hash_file(path) != shard:
            raise UserError(f"{path} is missing or damaged. Delete it and run `dvc pull`.")
        locations |= {frame: Location(path, offset, size) for frame, (offset, size) in members.items()}
    return locations


def _shard_path(data: Path, shard: str) -> Path:
    return data / "shards" / f"{shard}.tar"


def _read_index(data: Path) -> dict[str, Members]:
    try:
        return dict(json.loads((data / INDEX_FILE).read_bytes())["shards"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise UserError(f"{data / INDEX_FILE} is missing or damaged. Delete it and run `dvc pull`.") from None


def _sound_shards(data: Path) -> dict[str, Members]:
    """Only shards touched after the index was written are hashed again, so a version's cost follows what is new."""
    try:
        index = _read_index(data)
    except UserError:
        return {}
    written = (data / INDEX_FILE).stat().st_mtime_ns
    return {
        shard: members
        for shard, members in index.items()
        if (path := _shard_path(data, shard)).is_file()
        and (path.stat().st_mtime_ns < written or hash_file(path) == shard)
    }


def _fill_shard(waiting: list[str], read: Callable[[str], bytes]) -> tuple[bytes, Members]:
    """Take frames off the end of `waiting` until a shard is full."""
    buffer, members = io.BytesIO(), {}
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        while waiting and buffer.tell() < SHARD_BYTES:
            content = read(frame := waiting.pop())
            header = tarfile.TarInfo(f"{frame}.jpg")
            header.size = len(content)
            members[frame] = [buffer.tell() + tarfile.BLOCKSIZE, len(content)]
            archive.addfile(header, io.BytesIO(content))
    return buffer.getvalue(), members
