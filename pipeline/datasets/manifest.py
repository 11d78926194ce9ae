"""The manifest: a version's frames, labels and splits. Its hash is the version's id."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.files import canonical_json, hash_bytes, write_atomically
from pipeline.core.samples import Location, Sample

VERSION_FILE = "version.json"
PARTS_FOLDER = "manifest"
FORMAT = 2
FIELDS = ("frame", "width", "height", "split", "group", "plant", "camera", "night", "probability")
_WHOLE_FILE = "manifest.json"
"""Where format 1 keeps the manifest."""
_ENDS_PART = "004"

Record = dict[str, Any]
"""One frame: `FIELDS`, `covers`, `boxes` as rows of label, x1, y1, x2, y2, and on a drill's frame `drill`."""


def to_record(frame: dict[str, Any], boxes: list[dict[str, Any]], covers: list[str], *, drill: bool = False) -> Record:
    """A record that is the same for the same labels, in whatever order they were drawn."""
    record = {**frame, "covers": sorted(covers), "boxes": box_rows(boxes)}
    return record | {"drill": True} if drill else record


def box_rows(boxes: list[dict[str, Any]]) -> list[tuple[Any, ...]]:
    """The catalog's boxes as a record holds them."""
    return sorted((box["label"], *map(float, box["box"])) for box in boxes)


def to_sample(record: Record, location: Location | None) -> Sample:
    """A record as training and evaluation see it."""
    truth = Detections.of([row[1:] for row in record["boxes"]], [row[0] for row in record["boxes"]])
    fields = {name: record[name] for name in FIELDS}
    return Sample(**fields, truth=truth, covers=tuple(record["covers"]), drill="drill" in record, location=location)


def split_manifest(records: Iterable[Record]) -> tuple[str, list[bytes]]:
    """The version's id, and its records as parts of about a thousand lines.

    A frame's own hash says whether it ends a part, so a new or changed record leaves the other parts as they were.
    """
    lines: dict[str, bytes] = {}
    parts: list[list[bytes]] = [[]]
    for record in records:
        lines[record["frame"]] = line = canonical_json(record)
        parts[-1].append(line)
        if record["frame"] < _ENDS_PART:
            parts.append([])
    return _version_id(lines), [b"\n".join([*part, b""]) for part in parts if part]


def parse_part(part: bytes) -> list[Record]:
    """The records of one part."""
    return list(json.loads(b"[%s]" % b",".join(part.splitlines())))  # twice as quick as a call for each line


def named_frames(manifest: bytes) -> list[str]:
    """The frames of a part or of a whole manifest, found far quicker than by parsing it."""
    return re.findall(r'"frame":"(\w{64})"', manifest.decode())


def parse_whole(manifest: bytes) -> list[Record]:
    """The records of a manifest that was stored in one piece."""
    return list(json.loads(manifest)["frames"])


def write_manifest(data: Path, version: str, parts: Sequence[bytes]) -> None:
    """Make this the version in a `data` folder. Until `VERSION_FILE` is replaced, the one before stays whole."""
    files = {data / PARTS_FOLDER / f"{hash_bytes(part)}.jsonl": part for part in parts}
    for file, part in files.items():
        if not file.exists() or file.read_bytes() != part:
            write_atomically(file, part)
    names = [file.stem for file in files]
    write_atomically(data / VERSION_FILE, canonical_json({"format": FORMAT, "id": version, "parts": names}))
    for file in (data / _WHOLE_FILE, *(data / PARTS_FOLDER).glob("*.jsonl*")):
        if file not in files:
            file.unlink(missing_ok=True)


def read_manifest(data: Path) -> tuple[str, list[Record]]:
    """The id and the records, by frame, of the version in a `data` folder, checked against that id."""
    if not (data / VERSION_FILE).exists() and not (data / _WHOLE_FILE).exists():
        fix = "Fetch one with `dvc pull`, or make one with `helmetloop data versions --create`."
        raise UserError(f"{data} holds no dataset version. {fix}")
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        if not (data / VERSION_FILE).exists():
            manifest = (data / _WHOLE_FILE).read_bytes()
            return hash_bytes(manifest), parse_whole(manifest)
        head = json.loads((data / VERSION_FILE).read_bytes())
        if head["format"] != FORMAT:
            formats = f"format {head['format']}, and this helmetloop reads up to {FORMAT}"
            raise UserError(f"The dataset has {formats}. Upgrade helmetloop.")
        files = (data / PARTS_FOLDER / f"{name}.jsonl" for name in head["parts"])
        parts = [file.read_bytes() for file in files]
        lines = (line for part in parts for line in part.splitlines())
        records = [record for part in parts for record in parse_part(part)]
        if _version_id({record["frame"]: line for record, line in zip(records, lines, strict=True)}) == head["id"]:
            return head["id"], sorted(records, key=lambda record: record["frame"])
    raise UserError(f"The manifest in {data} is damaged. Run `dvc pull --force`.")


def _version_id(lines: Mapping[str, bytes]) -> str:
    """The hash of the manifest in one piece, so that it does not depend on the parts."""
    return hash_bytes(b'{"format":1,"frames":[%s]}' % b",".join(lines[frame] for frame in sorted(lines)))
