"""Reading a labelled folder in whichever formats it holds."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pipeline.core.errors import UserError
from pipeline.core.samples import Location, Sample
from pipeline.core.settings.params import Params
from pipeline.core.splits import Split
from pipeline.datasets.formats.folder import Folder, fold, split_named
from pipeline.datasets.formats.photos import Progress, check_photos
from pipeline.datasets.formats.source import Entry, Report, read_lines
from pipeline.datasets.formats.yolo import read_yolo
from pipeline.datasets.twins import Placement, place


def read_samples(path: Path, params: Params, progress: Progress | None = None) -> tuple[list[Sample], Report]:
    """The labelled photos under `path`, left where they lie. Raises `UserError` if there is none.

    A photo has its source's split, or else its group's. A val or test twin of a train photo is left out and reported.
    """
    entries, report = read_entries(path)
    labelled = [entry for entry in entries if entry.boxes]
    report.unlabelled = len(entries) - len(labelled)
    photos = {photo.frame: photo for photo in check_photos(labelled, params, report, progress=progress)}
    placements = [Placement(photo.frame, photo.glance.thumbnail, photo.split) for photo in photos.values()]
    place([], placements)
    samples = []
    for photo, placed in zip(photos.values(), placements, strict=True):
        assert photo.truth is not None and placed.split and placed.group
        if placed.twin:
            twin = report.name(photos[placed.twin].file)
            report.problem(photo.file, f"a twin of {twin} in another split; left out of evaluation")
            continue
        samples.append(
            Sample(
                frame=photo.frame,
                width=photo.glance.width,
                height=photo.glance.height,
                truth=photo.truth,
                covers=photo.covers,
                split=placed.split,
                group=placed.group,
                location=Location(photo.file),
            )
        )
    if not samples:
        raise nothing_usable(path, report)
    return samples, report


def nothing_usable(path: Path, report: Report) -> UserError:
    """The error for a source that gave no photo, with the first cause."""
    cause = report.problems[0] if report.problems else "Give images with YOLO, VOC, COCO, CVAT or Label Studio labels"
    return UserError(f"{path} holds no usable labelled image. {cause}.")


def read_entries(path: Path) -> tuple[list[Entry], Report]:
    """Parse a folder's label files, without opening an image. Images that no file mentions are unlabelled."""
    if not path.is_dir():
        raise UserError(f"{path} is not a folder. Give a folder of images and their labels.")
    folder = Folder(path.resolve())
    report = Report(folder.root)
    entries = list(read_yolo(folder, report))
    entries += [Entry(image=image) for image in folder.images if image not in folder.claimed]
    listed = _listed_splits(folder, report)
    for index, entry in enumerate(entries):
        split = split_named(*folder.folders_of(entry.image)) or entry.split or listed.get(fold(entry.image.stem))
        entries[index] = replace(entry, split=split)
    return entries, report


def _listed_splits(folder: Folder, report: Report) -> dict[str, Split]:
    """Splits by image name, from lists such as `train.txt` and `val.txt`. A lone list is a tool's default, no split."""
    lists = {file: split for file in folder.ending(".txt") if file.stem.isalpha() and (split := split_named(file.stem))}
    splits: dict[str, set[Split]] = defaultdict(set)
    for file, split in lists.items():
        with report.blaming(file):
            for line in filter(None, read_lines(file)):
                name = PurePosixPath(fold(line).replace("\\", "/"))
                splits[name.name].add(split)
                splits[name.stem].add(split)
    if len(set().union(*splits.values())) < 2:
        return {}
    return {name: found.pop() for name, found in splits.items() if len(found) == 1}
