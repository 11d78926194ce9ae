"""The manifest: a version's frames, labels and splits. Its hash is the version's id."""

import json
from typing import Any

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.files import canonical_json
from pipeline.core.samples import Location, Sample

MANIFEST_FILE = "manifest.json"
FORMAT = 1
FIELDS = ("frame", "width", "height", "split", "group", "plant", "camera", "night", "probability")

Record = dict[str, Any]
"""One frame: `FIELDS`, `covers`, and `boxes` as rows of label, x1, y1, x2, y2."""


def to_record(frame: dict[str, Any], boxes: list[dict[str, Any]], covers: list[str]) -> Record:
    """A record that is the same for the same labels, in whatever order they were drawn."""
    rows = sorted((box["label"], *map(float, box["box"])) for box in boxes)
    return {**frame, "covers": sorted(covers), "boxes": rows}


def to_sample(record: Record, location: Location | None) -> Sample:
    """A record as training and evaluation see it."""
    truth = Detections.of([row[1:] for row in record["boxes"]], [row[0] for row in record["boxes"]])
    fields = {name: record[name] for name in FIELDS}
    return Sample(**fields, truth=truth, covers=tuple(record["covers"]), location=location)


def dump_manifest(records: list[Record]) -> bytes:
    """The manifest's bytes."""
    return canonical_json({"format": FORMAT, "frames": sorted(records, key=lambda record: record["frame"])})


def parse_manifest(content: bytes) -> list[Record]:
    """The inverse of `dump_manifest`."""
    try:
        manifest = json.loads(content)
        number, records = manifest["format"], list(manifest["frames"])
    except (ValueError, KeyError, TypeError):
        raise UserError(f"The dataset's {MANIFEST_FILE} is damaged. Delete it and run `dvc pull`.") from None
    if number != FORMAT:
        raise UserError(f"The dataset has format {number}, and this helmetloop reads {FORMAT}. Upgrade helmetloop.")
    return records
