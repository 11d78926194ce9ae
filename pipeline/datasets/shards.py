"""Frames packed into tar files, since DVC is slow with many small ones. A shard is written once and named by hash."""

import json
import tarfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from pipeline.core.errors import UserError
from pipeline.core.files import canonical_json, hash_bytes, hash_file, write_atomically
from pipeline.core.progress import Progress
from pipeline.core.samples import Location

ERASED_FILE = "erased.json"
WHOLE_INDEX_FILE = "index.json"
"""Where format 1 keeps the index of every shard."""
SHARD_BYTES = 64 * 2**20

Members = dict[str, list[int]]
"""Each frame's offset and size in one shard."""


def shard_file(shard: str) -> str:
    """Where a shard lies in a `data` folder."""
    return f"shards/{shard}.tar"


def index_file(shard: str) -> str:
    """Where its `Members` lie."""
    return f"index/{shard}.json"


def pack_frames(
    data: Path,
    frames: Iterable[str],
    read: Callable[[Sequence[str]], Iterator[bytes]],
    erased: Collection[str],
    progress: Progress | None = None,
) -> None:
    """Add shards for the frames that `data` lacks, and drop those that are damaged or hold an erased frame."""
    index = {
        shard: members
        for shard, members in read_index(data).items()
        if members.keys().isdisjoint(erased) and _is_sound(data, shard)
    }
    packed = {frame for members in index.values() for frame in members}
    waiting = [frame for frame in frames if frame not in packed]
    pictures, done = zip(waiting, read(waiting), strict=True), 0

    def save(content: bytes, members: Members) -> None:
        index[shard := hash_bytes(content)] = members
        write_atomically(data / shard_file(shard), content)
        write_atomically(data / index_file(shard), canonical_json(members))

    saving: Future[None] | None = None
    with ThreadPoolExecutor(1) as writer:  # one shard is saved while the next is filled
        while done < len(waiting):
            content, members = _fill_shard(pictures)
            if saving:
                saving.result()
            saving, done = writer.submit(save, content, members), done + len(members)
            if progress:
                progress(done, len(waiting))
    if saving:
        saving.result()
    write_index(data, index, erased)


def write_index(data: Path, index: dict[str, Members], erased: Collection[str]) -> None:
    """Make `index` the folder's, and remove the shards that it does not name, or that a killed run left."""
    if erased:
        write_atomically(data / ERASED_FILE, canonical_json(sorted(erased)))
    for shard, members in index.items():
        if not (data / index_file(shard)).exists():
            write_atomically(data / index_file(shard), canonical_json(members))
    (data / WHOLE_INDEX_FILE).unlink(missing_ok=True)
    for folder in ("index", "shards"):
        for file in (data / folder).glob(f"*{'[0-9a-f]' * 64}.*"):
            if file.stem not in index:
                file.unlink()


def read_index(data: Path) -> dict[str, Members]:
    """The members of each shard. A shard whose index is damaged counts as absent."""
    index: dict[str, Members] = {}
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        index |= json.loads((data / WHOLE_INDEX_FILE).read_bytes())["shards"]
    for file in data.glob(index_file("*")):
        with suppress(ValueError, TypeError):
            index[file.stem] = dict(json.loads(file.read_bytes()))
    return index


def read_erased(data: Path) -> set[str]:
    """The frames that a manifest may name though no shard holds them."""
    try:
        return set(json.loads((data / ERASED_FILE).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return set()


def locate_frames(data: Path) -> dict[str, Location]:
    """Where each packed frame lies. Every shard is first checked against its name."""
    locations: dict[str, Location] = {}
    for shard, members in read_index(data).items():
        path = data / shard_file(shard)
        if not path.is_file() or hash_file(path) != shard:
            raise UserError(f"{path} is missing or damaged. Delete it and run `dvc pull`.")
        locations |= {frame: Location(path, offset, size) for frame, (offset, size) in members.items()}
    return locations


def _is_sound(data: Path, shard: str) -> bool:
    """Only a shard touched after its index is hashed again, so a version's cost follows what is new."""
    path, index = data / shard_file(shard), data / index_file(shard)
    if not path.is_file():
        return False
    if index.exists() and path.stat().st_mtime_ns < index.stat().st_mtime_ns:
        return True
    if hash_file(path) != shard:
        return False
    if index.exists():
        write_atomically(index, index.read_bytes())
    return True


def _fill_shard(pictures: Iterator[tuple[str, bytes]]) -> tuple[bytes, Members]:
    """Take pictures until a shard is full."""
    pieces, size, members = [], 0, {}
    for frame, content in pictures:
        header = tarfile.TarInfo(f"{frame}.jpg")
        header.size, padding = len(content), bytes(-len(content) % tarfile.BLOCKSIZE)
        pieces += [header.tobuf(tarfile.USTAR_FORMAT), content, padding]
        members[frame] = [size + tarfile.BLOCKSIZE, len(content)]
        size += tarfile.BLOCKSIZE + len(content) + len(padding)
        if size >= SHARD_BYTES:
            break
    end = 2 * tarfile.BLOCKSIZE
    return b"".join([*pieces, bytes(end + -(size + end) % tarfile.RECORDSIZE)]), members
