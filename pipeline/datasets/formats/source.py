"""What every reader yields, and the report of what it could not."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.splits import Split

MAX_FILE_BYTES = 1000 * 10**6


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """One image's labels, as its source wrote them."""

    image: Path
    boxes: Callable[[int, int], Detections] | None = None
    """Pixel boxes, given the image's width and height. None for an unlabelled image."""
    names: tuple[str, ...] = ()
    """Every class name of the source."""
    size: tuple[float, float] | None = None
    """The width and height that the source says the boxes were drawn on."""
    split: Split | None = None
    crowds: tuple[int, ...] = ()
    """The positions of boxes that stand for many objects. They become `unsure`."""


def in_pixels(boxes: Detections) -> Callable[[int, int], Detections]:
    """`Entry.boxes` for boxes that do not depend on the image's size."""
    return lambda width, height: boxes


def enclosing_box(points: ArrayLike) -> list[float]:
    """The box around a polygon's x y pairs."""
    corners = np.asarray(points, dtype=np.float64).reshape(-1, 2)
    return [*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist()]


@dataclass
class Report:
    """What reading a source left out or changed."""

    root: Path
    problems: list[str] = field(default_factory=list)
    """A line for each file that was skipped or is doubtful: its name, then the cause."""
    ignored: Counter[str] = field(default_factory=Counter)
    """Boxes, by a name that nothing maps."""
    repaired: Counter[str] = field(default_factory=Counter)
    """Boxes that were `clipped`, `ordered` or `dropped`."""
    uncovered: set[str] = field(default_factory=set)
    """Our classes that a source has no name for."""
    unlabelled: int = 0

    def name(self, file: Path) -> str:
        """A file as its owner knows it: by its path inside the source."""
        return file.relative_to(self.root).as_posix() if file.is_relative_to(self.root) else str(file)

    def problem(self, file: Path, cause: object) -> None:
        """Record what is wrong with a file."""
        self.problems.append(f"{self.name(file)}: {cause}".encode(errors="backslashreplace").decode())

    @contextmanager
    def blaming(self, file: Path, part: str = "") -> Iterator[None]:
        """Turn whatever a malformed file raises in the block into a problem, so that the other files are read."""
        where = f"{part}: " if part else ""
        try:
            yield
        except UserError as error:
            self.problem(file, f"{where}{error}")
        except OSError as error:
            self.problem(file, f"{where}{error.strerror}")
        except UnicodeDecodeError:
            self.problem(file, f"{where}not UTF-8 text; save it as UTF-8")
        except RecursionError:
            self.problem(file, f"{where}nested too deeply to be a label file")
        except KeyError as error:
            self.problem(file, f"{where}{error} is missing; export it again")
        except (ValueError, TypeError, AttributeError, LookupError, OverflowError, SyntaxError) as error:
            self.problem(file, f"{where}malformed ({str(error)[:200]}); correct it or export it again")

    def notes(self) -> list[str]:
        """Lines for a person on all but the problems."""
        lines = []
        if self.ignored:
            counts = ", ".join(f"{count} {name!r}" for name, count in self.ignored.most_common())
            lines.append(
                f"Ignored boxes: {counts}. To keep a name, map it in params.yaml, as in `aliases: {{NAME: head}}`."
            )
        if +self.repaired:
            counts = ", ".join(f"{count} {how}" for how, count in sorted((+self.repaired).items()))
            lines.append(f"Boxes outside the image, with swapped corners or without area: {counts}.")
        if self.uncovered:
            names = ", ".join(sorted(self.uncovered))
            lines.append(f"A source has no class for {names}, so its photos say nothing about that class.")
        if self.unlabelled:
            lines.append(f"Images without labels: {self.unlabelled}.")
        return lines


class NothingUsableError(UserError):
    """A source gave no labelled photo. The message holds the first cause, and `report` all of them."""

    def __init__(self, path: Path, report: Report) -> None:
        fix = "Give images with YOLO, Pascal VOC, COCO, CVAT or Label Studio labels"
        super().__init__(f"{path} holds no usable labelled image. {next(iter(report.problems), fix)}.")
        self.report = report


def read_file(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """A file's bytes, refused unread when it is too large."""
    if path.stat().st_size > limit:
        raise UserError(f"larger than {limit // 10**6} MB; split it or leave it out")
    return path.read_bytes()


def read_lines(path: Path) -> list[str]:
    """A small text file's lines, trimmed."""
    return [line.strip() for line in read_file(path, 50 * 10**6).decode("utf-8-sig").splitlines()]
