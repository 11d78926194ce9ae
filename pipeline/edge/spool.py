"""What waits on a device's disk until its receiver has taken it. One file an item, so damage costs only that item."""

import errno
import json
import os
import re
import threading
import time
from collections import Counter, OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal, cast, get_args

from pipeline.core.files import write_atomically

Route = Literal["hub", "webhook", "mqtt"]
Kind = Literal["alarm", "snapshot", "clip", "audit_frame", "hard_case"]
KINDS: tuple[Kind, ...] = get_args(Kind)
"""They are sent in this order and dropped in the reverse."""
BLOCK_BYTES = 4096
FIRST_POSTPONEMENT, LONGEST_POSTPONEMENT = 2.0, 600.0
_NAME = re.compile(rf"(\d+)\.({'|'.join(get_args(Route))})\.({'|'.join(KINDS)})\.(\w+)")


@dataclass(eq=False)
class Item:
    """One thing for one receiver."""

    route: Route
    kind: Kind
    id: str
    path: Path
    size: int
    unwritten: bytes | None = None
    """An alarm that the disk refused still goes out, from memory."""
    postponement: float = 0.0
    due: float = 0.0

    def read(self) -> bytes:
        """Its content."""
        return self.unwritten or self.path.read_bytes()


class Spool:
    """Threads may share one. What `put` has returned from survives a power cut."""

    def __init__(self, folder: Path, limit_bytes: float) -> None:
        self.limit_bytes, self.bytes = limit_bytes, 0
        self.dropped: Counter[str] = Counter()
        """By kind, over all runs."""
        self.dropped_at = 0.0
        self._folder, self._tally = folder, folder / "dropped.json"
        self._items: dict[Kind, OrderedDict[Item, None]] = {kind: OrderedDict() for kind in KINDS}
        self._queues = {(route, kind): OrderedDict[Item, None]() for route in get_args(Route) for kind in KINDS}
        self._changed = threading.Condition()
        self._numbers = count(self._recover() + 1)

    def put(self, route: Route, kind: Kind, id: str, content: bytes) -> None:
        """Add an item, dropping what matters less if there is no room. Raises `OSError` if the disk refuses it."""
        path = self._folder / f"{next(self._numbers):012}.{route}.{kind}.{id}"
        item = Item(route, kind, id, path, _on_disk(len(content)))
        if item.size > self.limit_bytes:
            self._count_drop(kind)
            return
        try:
            self._write(item, content)
        except OSError:
            if kind == "alarm":
                item.unwritten = content
                self._add(item)
            else:
                self._count_drop(kind)
            raise
        self._add(item)

    def next(self, route: Route, wait_seconds: float = 0) -> Item | None:
        """The most urgent item for a receiver, oldest first. It stays until it is removed."""
        with self._changed:
            return self._changed.wait_for(lambda: self._first_due(route), wait_seconds)

    def remove(self, item: Item) -> None:
        """Forget an item, which may be gone already."""
        with self._changed:
            if item in self._items[item.kind]:
                del self._items[item.kind][item], self._queues[item.route, item.kind][item]
                self.bytes -= item.size
        if not item.unwritten:
            item.path.unlink(missing_ok=True)

    def postpone(self, item: Item) -> None:
        """Let others pass an item that its receiver refused, for twice as long each time."""
        item.postponement = min(max(2 * item.postponement, FIRST_POSTPONEMENT), LONGEST_POSTPONEMENT)
        item.due = time.monotonic() + item.postponement

    def waiting(self) -> dict[Kind, int]:
        """How many items of each kind."""
        return {kind: len(items) for kind, items in self._items.items()}

    def _first_due(self, route: Route) -> Item | None:
        now = time.monotonic()
        return next((item for kind in KINDS for item in self._queues[route, kind] if item.due <= now), None)

    def _write(self, item: Item, content: bytes) -> None:
        while True:
            try:
                write_atomically(item.path, content, private=True)
                break
            except OSError as error:
                lesser = KINDS[KINDS.index(item.kind) + 1 :]
                if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not self._drop_least(lesser):
                    raise
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(folder)  # or a power cut could take the file's name with it
        finally:
            os.close(folder)

    def _add(self, item: Item) -> None:
        with self._changed:
            self._index(item)
            while self.bytes > self.limit_bytes:
                self._drop_least(KINDS)
            self._changed.notify_all()

    def _index(self, item: Item) -> None:
        self._items[item.kind][item] = self._queues[item.route, item.kind][item] = None
        self.bytes += item.size

    def _drop_least(self, kinds: tuple[Kind, ...]) -> bool:
        """Drop the oldest item of the last of `kinds` that has any."""
        with self._changed:
            item = next((item for kind in reversed(kinds) for item in self._items[kind]), None)
            if item:
                self.remove(item)
                self._count_drop(item.kind)
            return item is not None

    def _count_drop(self, kind: Kind) -> None:
        with self._changed, suppress(OSError):  # the count in memory still reaches the hub and the metrics
            self.dropped[kind] += 1
            self.dropped_at = time.time()
            write_atomically(self._tally, json.dumps(self.dropped).encode())

    def _recover(self) -> int:
        """Take over what an earlier run left, and return its last number."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(OSError, ValueError):
            self.dropped.update(json.loads(self._tally.read_bytes()))
            self.dropped_at = self._tally.stat().st_mtime
        number = 0
        for path in sorted(self._folder.iterdir()):
            if name := _NAME.fullmatch(path.name):
                number, size = int(name[1]), _on_disk(path.stat().st_size)
                self._index(Item(cast(Route, name[2]), cast(Kind, name[3]), name[4], path, size))
            elif path.name.startswith("."):  # half written
                path.unlink()
        return number


def _on_disk(size: int) -> int:
    return size + -size % BLOCK_BYTES
