"""Listing, reading and comparing dataset versions."""

from collections import Counter
from collections.abc import Collection
from functools import cache
from typing import Any

from sqlalchemy import select

from pipeline.core.errors import UserError
from pipeline.core.splits import Split
from pipeline.datasets.manifest import Record, parse_part, parse_whole
from pipeline.datasets.versions import NO_PLANT, count_boxes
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


def version_records(store: Store, version: str) -> list[Record]:
    """The manifest of a version, given by the start of its id. It still names frames that were erased."""
    row = _resolve(store, version)
    if row.parts is None:
        return parse_whole(store.artifacts.get(row.id))
    return [record for part in store.artifacts.get_each(row.parts) for record in parse_part(part)]


def versions_holding(store: Store, frames: Collection[str], split: Split | None = None) -> dict[str, int]:
    """The versions that hold any of these frames, in `split` if one is given, oldest first, and how many."""
    wanted = set(frames)

    @cache
    def count(blob: str, whole: bool) -> int:
        content = store.artifacts.get(blob)
        if len(wanted) < 20 and not any(frame.encode() in content for frame in wanted):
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
    ids = [_resolve(store, prefix).id for prefix in (first, second)]
    manifests = [version_records(store, version) for version in ids]
    before, after = ({r["frame"]: (r["boxes"], r["covers"]) for r in records} for records in manifests)
    with store.read() as session:
        erased = set(session.scalars(select(ErasedFrame.id)))
    return {
        "before": ids[0],
        "after": ids[1],
        "added": sorted(after.keys() - before.keys()),
        "removed": sorted(before.keys() - after.keys()),
        "relabelled": sorted(frame for frame, labels in after.items() if before.get(frame, labels) != labels),
        "erased": sorted(erased & (before.keys() | after.keys())),
        "splits": _side_by_side(*(_count_frames(records, "split") for records in manifests)),
        "classes": _side_by_side(*map(count_boxes, manifests)),
        "plants": _side_by_side(*(_count_frames(records, "plant") for records in manifests)),
    }


def _resolve(store: Store, prefix: str) -> DatasetVersion:
    with store.read() as session:
        query = select(DatasetVersion).where(starts_with(DatasetVersion.id, prefix.strip().lower()))
        matches = session.scalars(query).all()
    if len(matches) != 1:
        count = "More than one" if matches else "No"
        raise UserError(f"{count} dataset version starts with {prefix!r}. `helmetloop data versions` lists them.")
    return matches[0]


def _count_frames(records: list[Record], key: str) -> Counter[str]:
    return Counter(record[key] or NO_PLANT for record in records)


def _side_by_side(before: Counter[str], after: Counter[str]) -> dict[str, dict[str, int]]:
    return {name: {"before": before[name], "after": after[name]} for name in sorted(before | after)}
