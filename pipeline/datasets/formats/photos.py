"""From a source's entries to checked photos with our classes."""

import io
import os
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from pipeline.core.classes import ClassMap
from pipeline.core.detections import UNSURE, Detections, box_area
from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes
from pipeline.core.progress import Progress
from pipeline.core.settings.params import Params
from pipeline.core.splits import Split
from pipeline.datasets.formats.source import Entry, Report, read_file
from pipeline.datasets.glance import Glance, glance_at
from pipeline.datasets.placement import Placement

_BATCH = 32
_SIZE_SLACK = 2
_QUARTER_TURNS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}
"""By EXIF orientation: whether x, and y, run backwards once the two are swapped."""


@dataclass(frozen=True, slots=True)
class Photo:
    """A readable image, with its boxes inside it."""

    frame: str
    file: Path
    glance: Glance
    truth: Detections | None
    """None for an unlabelled image."""
    covers: tuple[str, ...]
    split: Split | None
    """The source's own."""

    def placement(self, report: Report) -> Placement:
        """The photo as `place` takes it."""
        return Placement(self.frame, report.name(self.file), self.glance.thumbnail, self.glance.colours, self.split)


def check_photos(
    entries: Sequence[Entry],
    params: Params,
    report: Report,
    keep: Callable[[bytes, Glance], str] = lambda content, glance: hash_bytes(content),
    progress: Progress | None = None,
) -> list[Photo]:
    """One photo for each distinct image. `keep` is given each usable image and returns its frame id."""
    # A source without a single class name is a set of confirmed empty scenes.
    class_map = cache(lambda names: ClassMap(names or params.classes, params.classes, params.aliases))

    def check(batch: Sequence[Entry]) -> tuple[list[Photo], Report]:
        found, part = [], Report(report.root)
        for entry in batch:
            with part.blaming(entry.image):
                content, classes = read_file(entry.image), class_map(entry.names)
                glance, truth = glance_at(content), None
                if entry.boxes:
                    drawn = _upright(entry.boxes, entry.size, glance, content)
                    truth = _repaired(_renamed(drawn, entry.crowds, classes, part.ignored), glance, part.repaired)
                    if not classes.covers:
                        continue
                found.append(Photo(keep(content, glance), entry.image, glance, truth, classes.covers, entry.split))
        return found, part

    photos: dict[str, Photo] = {}
    batches = [entries[first : first + _BATCH] for first in range(0, len(entries), _BATCH)]
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 4))
    try:
        for done, (found, part) in enumerate(pool.map(check, batches), 1):
            report.problems += part.problems
            report.ignored += part.ignored
            report.repaired += part.repaired
            for photo in found:
                photos[photo.frame] = _preferred(photos.get(photo.frame), photo, report)
            if progress:
                progress(done, len(batches))
    finally:
        pool.shutdown(cancel_futures=True)
    for covers in {photo.covers for photo in photos.values()}:
        report.uncovered |= set(params.classes) - set(covers)
    if foreign := [entry for entry in entries if entry.boxes and not class_map(entry.names).covers]:
        cause = f"none of the source's classes ({', '.join(map(repr, foreign[0].names[:20]))}) is ours"
        fix = "map one in params.yaml, as in `aliases: {NAME: head}`"
        report.problem(foreign[0].image, f"{cause}; {fix} (images skipped for this: {len(foreign)})")
    return list(photos.values())


def same_boxes(first: Detections, second: Detections) -> bool:
    """Whether two labellings differ by no more than their order and rounding to whole pixels."""
    close = (np.abs(first.boxes[:, None] - second.boxes) < 0.51).all(axis=2) & (first.labels[:, None] == second.labels)
    return len(first) == len(second) and bool(close.any(axis=0).all() and close.any(axis=1).all())


def _preferred(first: Photo | None, second: Photo, report: Report) -> Photo:
    """Of two copies of an image: the one for training, or else the first."""
    if first is None or first.truth is None or second.truth is None:
        return first or second
    kept, other = (second, first) if second.split == "train" != first.split else (first, second)
    if not same_boxes(first.truth, second.truth):
        report.problem(other.file, f"labelled twice, differently; the labels of {report.name(kept.file)} are kept")
    elif other.split and other.split != kept.split:
        report.problem(other.file, f"a twin of {report.name(kept.file)} in another split; only that one is kept")
    return kept


def _upright(
    draw: Callable[[int, int], Detections], size: tuple[float, float] | None, glance: Glance, content: bytes
) -> Detections:
    """Boxes belong to the upright image, unless the stated size shows that the tool ignored an EXIF rotation."""
    width, height = glance.width, glance.height
    if not size or not all(size) or np.abs(np.subtract(size, (width, height))).max() <= _SIZE_SLACK:
        return draw(width, height)
    orientation = Image.open(io.BytesIO(content)).getexif().get(ExifTags.Base.Orientation, 1)
    if size != (height, width) or orientation not in _QUARTER_TURNS:
        sizes = f"it is {width}x{height} but was labelled at {size[0]:g}x{size[1]:g}"
        raise UserError(f"{sizes}; supply the image that was labelled, or correct the size in its labels")
    drawn = draw(height, width)
    boxes = drawn.boxes[:, [1, 0, 3, 2]]
    for axis, (backwards, side) in enumerate(zip(_QUARTER_TURNS[orientation], (width, height), strict=True)):
        if backwards:
            boxes[:, [axis, axis + 2]] = side - boxes[:, [axis + 2, axis]]
    return Detections.of(boxes, drawn.labels)


def _renamed(drawn: Detections, crowds: tuple[int, ...], classes: ClassMap, ignored: Counter[str]) -> Detections:
    theirs = drawn.labels.tolist()
    ours = [classes.get(name) for name in theirs]
    for position in crowds:
        ours[position] = ours[position] and UNSURE
    ignored.update(name for name, match in zip(theirs, ours, strict=True) if not match)
    return Detections.of(drawn.boxes[np.array([bool(name) for name in ours], bool)], [name for name in ours if name])


def _repaired(drawn: Detections, glance: Glance, counts: Counter[str]) -> Detections:
    if not np.isfinite(drawn.boxes).all():
        raise UserError("one of its boxes has a coordinate that is not a number; correct its labels")
    ordered = np.sort(drawn.boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    clipped = ordered.clip(0, (glance.width, glance.height) * 2).round(2) + 0.0  # adding zero turns -0.0 into 0.0
    kept = box_area(clipped) > 0
    counts["ordered"] += int((ordered != drawn.boxes)[kept].any(axis=1).sum())
    counts["clipped"] += int((np.abs(clipped - ordered) > 0.5)[kept].any(axis=1).sum())
    counts["dropped"] += int((~kept).sum())
    return Detections.of(clipped[kept], drawn.labels[kept])
