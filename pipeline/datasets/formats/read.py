"""Reading a labelled folder in whichever formats it holds."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from pipeline.core.errors import UserError
from pipeline.core.progress import Progress
from pipeline.core.samples import Location, Sample
from pipeline.core.settings.params import Params
from pipeline.core.splits import Split
from pipeline.datasets.formats.coco import read_coco
from pipeline.datasets.formats.cvat import read_cvat
from pipeline.datasets.formats.folder import ROLE_FOLDERS, Folder, fold, split_named
from pipeline.datasets.formats.label_studio import read_label_studio
from pipeline.datasets.formats.photos import check_photos
from pipeline.datasets.formats.source import Entry, NothingUsableError, Report, read_file, read_lines
from pipeline.datasets.formats.voc import read_voc
from pipeline.datasets.formats.yolo import read_yolo
from pipeline.datasets.placement import place


def read_samples(path: Path, params: Params, progress: Progress | None = None) -> tuple[list[Sample], Report]:
    """The labelled photos under `path`, left where they lie. Raises `UserError` if there is none.

    A photo has its source's split, or else its group's. A val or test twin of a train photo is left out and reported.
    """
    entries, report = read_entries(path)
    labelled = [entry for entry in entries if entry.boxes]
    report.unlabelled = len(entries) - len(labelled)
    photos = {photo.frame: photo for photo in check_photos(labelled, params, report, progress=progress)}
    placements = [photo.placement(report) for photo in photos.values()]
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
        raise NothingUsableError(path, report)
    return samples, report


def read_entries(path: Path) -> tuple[list[Entry], Report]:
    """Parse the label files in a folder, or one label file, without opening an image.

    Images in a folder that no label file mentions are unlabelled.
    """
    folder, chosen = _open_folder(path)
    report = Report(folder.root)
    entries = [] if chosen else list(read_yolo(folder, report))
    for suffix, read in ((".xml", _read_xml), (".json", _read_json)):
        entries += read([file for file in folder.ending(suffix) if chosen in (None, file)], folder, report)
    if not chosen:
        entries += [Entry(image=image) for image in folder.images if image not in folder.claimed]
        for archive in folder.ending(".zip"):
            report.problem(archive, "a zip inside a folder or a zip is not opened; import it by itself")
    listed = _listed_splits(folder, report)
    for index, entry in enumerate(entries):
        split = split_named(*folder.folders_of(entry.image)) or entry.split or listed.get(fold(entry.image.stem))
        entries[index] = replace(entry, split=split)
    return entries, report


def _open_folder(path: Path) -> tuple[Folder, Path | None]:
    """The folder to search, and the one label file to read if `path` is one."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a folder of images and their labels.")
    if path.is_dir():
        return Folder(path.resolve()), None
    parent = path.parent.resolve()
    if path.suffix.lower() in (".yaml", ".yml"):
        return Folder(parent), None
    if path.suffix.lower() in (".json", ".xml"):
        return Folder(parent.parent if parent.name.lower() in ROLE_FOLDERS else parent), parent / path.name
    raise UserError(f"{path} is not a folder or a JSON, XML or YAML label file. If it is an archive, unpack it first.")


def _read_xml(files: list[Path], folder: Folder, report: Report) -> list[Entry]:
    voc: list[Entry] = []
    cvat: list[Entry] = []
    for file in files:
        folder.claimed.update(folder.namesakes(file))  # so that a broken file's image does not pass for unlabelled
        with report.blaming(file):
            document = ElementTree.fromstring(read_file(file))
            if document.tag == "annotation":
                voc.append(read_voc(document, file, folder))
            elif document.tag == "annotations":
                cvat += read_cvat(document, file, folder, report)
    return [*_with_all_names(voc, folder, report), *cvat]


def _read_json(files: list[Path], folder: Folder, report: Report) -> list[Entry]:
    coco: list[Entry] = []
    tasks: list[Entry] = []
    for file in files:
        with report.blaming(file):
            document = json.loads(read_file(file))
            if isinstance(document, dict) and {"images", "annotations"} <= document.keys():
                coco += read_coco(document, file, folder, report)
            else:
                tasks += read_label_studio(document, file, folder, report)
    return [*coco, *_with_all_names(tasks, folder, report)]


def _with_all_names(entries: list[Entry], folder: Folder, report: Report) -> list[Entry]:
    """Where a format declares no classes, they are the names in use, and those in a VOC `labelmap.txt`."""
    names = {name for entry in entries for name in entry.names}
    for file in folder.ending(".txt"):
        if entries and file.name == "labelmap.txt":
            with report.blaming(file):
                names |= {line.partition(":")[0] for line in read_lines(file) if line and not line.startswith("#")}
    shared = tuple(sorted(names))
    return [replace(entry, names=shared) for entry in entries]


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
