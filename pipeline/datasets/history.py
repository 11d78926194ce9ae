"""Listing, reading and comparing dataset versions."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import Any

from sqlalchemy import select

from pipeline.core.errors import UserError
from pipeline.core.splits import Split
from pipeline.datasets.manifest import Record, named_frames, parse_part, parse_whole
from pipeline.datasets.versions import NO_PLANT
from pipeline.store.catalog import starts_with
from pipeline.store.store import Store
from pipeline.store.tables.datasets import DatasetVersion
from pipeline.store.tables.erasures import ErasedFrame


def list_versions(store: Store) -> list[dict[str, Any]]:
    """Every version, oldest first.

    Each has `id`, `commit`, `created_at`, `frames` by split, `boxes` by class, frames by `plants`, and how many of
    its frames were `erased` since.
    """
    with store.read() as session:
        rows = session.scalars(select(DatasetVersion).order_by(DatasetVersion.created_at)).all()
    return [
        {
            "id": row.id,
            "commit": row.commit,
            "created_at": row.created_at.isoformat(),
            "frames": row.frames,
            "boxes": row.boxes,
            "plants": row.plants or {},
            "erased": row.erased,
        }
        for row in rows
    ]


def version_records(store: Store, version: str) -> Iterator[Record]:
    """The manifest of a version, given by the start of its id. It still names frames that were erased."""
    return _records(store, _resolve(store, version))


def versions_holding(store: Store, frames: Collection[str], split: Split | None = None) -> dict[str, int]:
    """The versions that hold any of these frames, in `split` if one is given, oldest first, and how many."""
    wanted = set(frames)

    @cache
    def count(blob: str, whole: bool) -> int:
        content = store.artifacts.get(blob)
        if wanted.isdisjoint(named_frames(content)):
            return 0
        records = parse_whole(content) if whole else parse_part(content)
        return sum(record["frame"] in wanted and split in (None, record["split"]) for record in records)

    with store.read() as session:
        rows = session.scalars(select(DatasetVersion).order_by(DatasetVersion.created_at)).all()
    counts = {
        row.id: count(row.id, whole=True) if row.parts is None else sum(count(part, whole=False) for part in row.parts)
        for row in rows
    }
    return {version: held for version, held in counts.items() if held}


def diff_versions(store: Store, first: str, second: str) -> dict[str, Any]:
    """What changed between two versions, each given by the start of its id.

    `added`, `removed` and `relabelled` list frames, and `erased` those of either version that were erased since.
    `splits`, `classes` and `plants` hold counts before and after.
    """
    old, new = rows = _resolve(store, first), _resolve(store, second)
    with store.read() as session:
        erased = set(session.scalars(select(ErasedFrame.id)))
    # A part that both hold has no change in it, so it is read only if it names an erased frame.
    shared = {part for part in {*(old.parts or ())} & {*(new.parts or ())} if not _names_any(store, part, erased)}
    before, after = ({r["frame"]: (r["boxes"], r["covers"]) for r in _records(store, row, shared)} for row in rows)
    return {
        "before": old.id,
        "after": new.id,
        "added": sorted(after.keys() - before.keys()),
        "removed": sorted(before.keys() - after.keys()),
        "relabelled": sorted(frame for frame, labels in after.items() if before.get(frame, labels) != labels),
        "erased": sorted(erased & (before.keys() | after.keys())),
        "splits": _side_by_side(old.frames, new.frames),
        "classes": _side_by_side(old.boxes, new.boxes),
        "plants": _side_by_side(_plants(store, old), _plants(store, new)),
    }


def _resolve(store: Store, prefix: str) -> DatasetVersion:
    with store.read() as session:
        query = select(DatasetVersion).where(starts_with(DatasetVersion.id, prefix.strip().lower()))
        matches = session.scalars(query).all()
    if len(matches) != 1:
        count = "More than one" if matches else "No"
        raise UserError(f"{count} dataset version starts with {prefix!r}. `helmetloop data versions` lists them.")
    return matches[0]


def _records(store: Store, row: DatasetVersion, skipped: Collection[str] = ()) -> Iterator[Record]:
    if row.parts is None:
        return iter(parse_whole(store.artifacts.get(row.id)))
    parts = store.artifacts.get_each([part for part in row.parts if part not in skipped])
    return (record for part in parts for record in parse_part(part))


def _names_any(store: Store, blob: str, frames: set[str]) -> bool:
    return bool(frames) and not frames.isdisjoint(named_frames(store.artifacts.get(blob)))


def _plants(store: Store, row: DatasetVersion) -> Mapping[str, int]:
    return row.plants or Counter(record["plant"] or NO_PLANT for record in _records(store, row))


def _side_by_side(*counts: Mapping[str, int]) -> dict[str, dict[str, int]]:
    before, after = map(Counter, counts)
    return {name: {"before": before[name], "after": after[name]} for name in sorted(before | after)}
