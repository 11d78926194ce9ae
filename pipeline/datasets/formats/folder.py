"""The files of a source, and which image a label belongs to."""

import operator
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path, PurePosixPath

from pipeline.core.errors import UserError
from pipeline.core.images import IMAGE_SUFFIXES
from pipeline.core.splits import Split

MAX_FILES = 2_000_000
MAX_DEPTH = 32
ROLE_FOLDERS = frozenset(
    {"images", "image", "imgs", "img", "jpegimages", "labels", "label", "annotations", "annotation", "ann", "xml"}
)
"""Folder names that only say what kind of file is inside."""

_SPLITS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def split_named(*words: str) -> Split | None:
    """The split that the last word like `train`, `valid` or `test2017` names."""
    return next(filter(None, (_SPLITS.get(word.lower().rstrip("0123456789")) for word in reversed(words))), None)


def fold(name: str) -> str:
    """A file name without the differences that Windows and macOS do not see."""
    return unicodedata.normalize("NFC", name).casefold()


class Folder:
    """A listing made once. Only listed images can be found, so no label file can reach outside the source."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = list(islice(_walk(root, ()), MAX_FILES + 1))
        if len(self.files) > MAX_FILES:
            raise UserError(f"{root} holds more than {MAX_FILES:,} files. Give one of its folders at a time.")
        self.images = self.ending(*IMAGE_SUFFIXES)
        self.claimed: set[Path] = set()
        """The images that some label file, good or bad, is about."""
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_place: dict[tuple[str, ...], dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
        for image in self.images:
            for name in (fold(image.stem), fold(image.name)):
                self._by_name[name].append(image)
                self._by_place[self._place(image)][name].append(image)

    def ending(self, *suffixes: str) -> list[Path]:
        """The files with one of these lower-case suffixes, in any case."""
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def folders_of(self, file: Path) -> tuple[str, ...]:
        """The folder names between the root and a file."""
        return file.parts[len(self.root.parts) : -1]

    def namesakes(self, label: Path) -> list[Path]:
        """The images that a one-image label file could belong to, by its own name and place."""
        if (place := self._place(label)) in self._by_place:
            return self._by_place[place].get(fold(label.stem), [])
        return self._in_split(self._by_name.get(fold(label.stem), []), split_named(*place))

    def named(self, reference: str, label: Path, split: Split | None = None) -> list[Path]:
        """The images that best fit a path written in `label`, perhaps on another machine."""
        wanted = PurePosixPath(fold(reference).replace("\\", "/"))

        def fit(image: Path) -> tuple[int, int]:
            ending = _shared([fold(part) for part in reversed(image.parts)], wanted.parts[::-1])
            return ending, _shared(image.parts, label.parts)

        split = split_named(*self.folders_of(label)) or split
        images = self._by_name.get(wanted.name, [])
        if len(images) > 1:
            images = self._in_split(images, split)
            best = max(map(fit, images), default=None)
            return [image for image in images if fit(image) == best]
        return self._in_split(images, split)

    def claim(self, candidates: list[Path], name: str) -> Path:
        """The one image among `candidates`; else a `UserError` about the image called `name`."""
        self.claimed.update(candidates)
        if not candidates:
            raise UserError(f"its image {name!r} is missing; put the images in the same folder or zip as the labels")
        if len(candidates) > 1:
            both = " and ".join(str(image.relative_to(self.root)) for image in candidates[:2])
            raise UserError(f"its image could be either of {both}; rename one, or import their folders one by one")
        return candidates[0]

    def _place(self, file: Path) -> tuple[str, ...]:
        return tuple(name for name in map(fold, self.folders_of(file)) if name not in ROLE_FOLDERS)

    def _in_split(self, images: list[Path], split: Split | None) -> list[Path]:
        return [image for image in images if not split or split_named(*self.folders_of(image)) in (split, None)]


def split_in_name(file: Path) -> Split | None:
    """The split in a name such as `instances_val2017.json`."""
    return split_named(*re.split(r"[\W_]+", file.stem))


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    return len(list(takewhile(bool, map(operator.eq, first, second))))


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link back to a folder that holds it
        return
    if len(above) > MAX_DEPTH:
        raise UserError(f"{folder} lies more than {MAX_DEPTH} folders deep. Move the files up.")
    with os.scandir(folder) as listing:
        children = sorted(listing, key=lambda child: child.name)
    for child in children:
        if child.name.startswith(".") or child.name == "__MACOSX":
            continue
        if child.is_dir():
            yield from _walk(folder / child.name, (*above, real))
        elif child.is_file():
            yield folder / child.name
