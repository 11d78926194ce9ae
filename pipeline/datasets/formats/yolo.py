"""YOLO: a text file for each image, with class numbers and coordinates from 0 to 1."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.splits import Split
from pipeline.datasets.formats.folder import Folder, split_named
from pipeline.datasets.formats.source import Entry, Report, enclosing_box, read_file, read_lines

_NAME_LISTS = ("classes.txt", "_classes.txt", "labels.txt")
_ROW = re.compile(r"\d+(\s+-?[\d.]+){4}")
_LARGEST_FRACTION = 2
"""A box may hang over the edge, but a larger number can only be pixels."""


@dataclass(frozen=True)
class _Legend:
    names: dict[int, str]
    splits: dict[Path, Split] = field(default_factory=dict)


def read_yolo(folder: Folder, report: Report) -> Iterator[Entry]:
    """Each label file is read with the class names that lie nearest above it."""

    @cache
    def legend_of(place: Path) -> _Legend | None:
        # Two folders above the root too, since people give `train` or `train/labels` of a set.
        outermost = len(place.parts) <= max(len(folder.root.parts) - 2, 1)
        return _find_legend(place, report) or (None if outermost else legend_of(place.parent))

    nameless = []
    for file in folder.ending(".txt"):
        with report.blaming(file):
            if file.name.lower() in _NAME_LISTS or not (folder.namesakes(file) or _looks_like_labels(file)):
                continue
            image = folder.claim(folder.namesakes(file), file.stem)
            if legend := legend_of(file.parent):
                boxes = partial(_scaled, _read_rows(file, legend.names))
                split = next((split for place, split in legend.splits.items() if image.is_relative_to(place)), None)
                yield Entry(image=image, boxes=boxes, names=tuple(legend.names.values()), split=split)
            else:
                nameless.append(file)
    if nameless:
        fix = "add a data.yaml with a line such as `names: [head, helmet]`, in the order of the class numbers"
        report.problem(nameless[0], f"no class names; {fix} (files skipped for this: {len(nameless)})")


def _looks_like_labels(file: Path) -> bool:
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        return bool(_ROW.match(text.read(200).lstrip()))


def _scaled(fractions: Detections, width: int, height: int) -> Detections:
    return replace(fractions, boxes=fractions.boxes * (width, height, width, height))


def _read_rows(file: Path, names: dict[int, str]) -> Detections:
    """One bad row refuses the file: its other rows alone would teach that the missing head is background."""
    boxes, labels = [], []
    for number, line in enumerate(read_lines(file), 1):
        if line and not line.startswith("#"):
            try:
                label, box = _read_row(line, names)
            except UserError as error:
                raise UserError(f"line {number}: {error}") from None
            labels.append(label)
            boxes.append(box)
    return Detections.of(boxes, labels)


def _read_row(line: str, names: dict[int, str]) -> tuple[str, list[float]]:
    if "," in line or ";" in line:
        raise UserError("commas or semicolons; separate the values with spaces and write decimals with a point")
    try:
        index, *values = map(float, line.split())
    except ValueError:
        raise UserError(f"{line[:40]!r} is not a row of numbers: class, x centre, y centre, width, height") from None
    if not index.is_integer() or int(index) not in names:
        raise UserError(f"class {index:g} has no name; the names run from {min(names)} to {max(names)}")
    if len(values) == 5:  # a confidence or a track number follows the box
        values.pop()
    if len(values) < 4 or len(values) % 2:
        raise UserError(f"{len(values) + 1} values; a box has 5, and a polygon has a class and then x y pairs")
    if not all(abs(value) <= _LARGEST_FRACTION for value in values):
        raise UserError("pixel values or no numbers; YOLO takes fractions from 0 to 1 of the image's width and height")
    if len(values) == 4:
        x, y, width, height = values
        return names[int(index)], [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return names[int(index)], enclosing_box(values)


def _find_legend(place: Path, report: Report) -> _Legend | None:
    for file in sorted(place.glob("*.[yY]*[mM][lL]"), key=lambda file: (file.stem != "data", file.name)):
        with report.blaming(file):
            if legend := _read_yaml(file):
                return legend
    for file in [*sorted(place.glob("*.names")), *place.glob("*.labels"), *(place / name for name in _NAME_LISTS)]:
        with report.blaming(file):
            if file.is_file() and (names := [line for line in read_lines(file) if line]):
                return _Legend(dict(enumerate(names)))
    return None


def _read_yaml(file: Path) -> _Legend | None:
    try:
        # The base loader keeps every value as text, so a class named `no` stays a name.
        content = yaml.load(read_file(file, 10**6), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict) or not (names := content.get("names")) or isinstance(names, str):
        return None
    numbered = {int(key): name for key, name in names.items()} if isinstance(names, dict) else dict(enumerate(names))
    if not all(isinstance(name, str) for name in numbered.values()):
        raise UserError("`names` must be a list of class names, or a map from numbers to names")
    return _Legend(numbered, _split_folders(content, file.parent))


def _split_folders(content: dict[str, Any], base: Path) -> dict[Path, Split]:
    """Paths often start with `../` or another machine's folders, so the longest ending that exists is taken."""
    found: dict[Path, set[Split]] = {}
    for key, paths in content.items():
        if split := split_named(key):
            for path in paths if isinstance(paths, list) else [paths]:
                parts = [part for part in PurePosixPath(path.replace("\\", "/")).parts if part not in ("..", "/")]
                endings = (base.joinpath(*parts[start:]) for start in range(len(parts)))
                if place := next((ending for ending in endings if ending.is_dir()), None):
                    found.setdefault(place, set()).add(split)
    return {place: splits.pop() for place, splits in found.items() if len(splits) == 1}
