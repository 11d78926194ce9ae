"""Listing and comparing dataset versions."""

from collections import Counter
from typing import Any

from sqlalchemy import select

from pipeline.core.errors import UserError
from pipeline.datasets.manifest import Record, parse_manifest
from pipeline.datasets.versions import count_boxes
from pipeline.store.store import Store
from pipeline.store.tables.datasets import DatasetVersion

NO_PLANT = "(imported)"


def list_versions(store: Store) -> list[dict[str, Any]]:
    """Every version, oldest first: `id`, `commit`, `created_at`, `frames` by split and `boxes` by class."""
    with store.read() as session:
        rows = session.scalars(select(DatasetVersion).order_by(DatasetVersion.created_at))
        return [
            {
                "id": r.id,
                "commit": r.commit,
                "created_at": r.created_at.isoformat(),
                "frames": r.frames,
                "boxes": r.boxes,
            }
            for r in rows
        ]


def diff_versions(store: Store, first: str, second: str) -> dict[str, Any]:
    """What changed between two versions, each given by the start of its id.

    `added`, `removed` and `relabelled` list frames. `splits`, `classes` and `plants` hold counts before and after.
    """
    ids = [_resolve(store, prefix) for prefix in (first, second)]
    manifests = [parse_manifest(store.artifacts.get(version)) for version in ids]
    before, after = ({r["frame"]: (r["boxes"], r["covers"]) for r in records} for records in manifests)
    return {
        "before": ids[0],
        "after": ids[1],
        "added": sorted(after.keys() - before.keys()),
        "removed": sorted(before.keys() - after.keys()),
        "relabelled": [frame for frame, labels in after.items() if before.get(frame, labels) != labels],
        "splits": _side_by_side(*(_count_frames(records, "split") for records in manifests)),
        "classes": _side_by_side(*map(count_boxes, manifests)),
        "plants": _side_by_side(*(_count_frames(records, "plant") for records in manifests)),
    }


def _resolve(store: Store, prefix: str) -> str:
    matches = [version["id"] for version in list_versions(store) if version["id"].startswith(prefix.lower())]
    if len(matches) != 1:
        count = "More than one" if matches else "No"
        raise UserError(f"{count} dataset version starts with {prefix!r}. `helmetloop data versions` lists them.")
    return str(matches[0])


def _count_frames(records: list[Record], key: str) -> Counter[str]:
    return Counter(record[key] or NO_PLANT for record in records)


def _side_by_side(before: Counter[str], after: Counter[str]) -> dict[str, dict[str, int]]:
    return {name: {"before": before[name], "after": after[name]} for name in sorted(before | after)}
