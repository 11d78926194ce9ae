"""The stills and recordings in a folder, and when each was taken."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from pathlib import Path

from pipeline.cameras.deadline import within
from pipeline.cameras.sources import CameraError, CameraFrame, Source
from pipeline.core.errors import UserError
from pipeline.core.images import IMAGE_SUFFIXES, admit_image
from pipeline.core.settings.cameras import Polygon

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".mpg", ".mpeg", ".flv", ".wmv", ".asf", ".dav"}
    | {".h264", ".264", ".h265", ".265", ".hevc"}
)
MAX_STILL_BYTES = 500_000_000

_TIMESTAMP = re.compile(
    r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[-_.T ]| at )?(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)"
    r"(?:\.?(\d{3}))?(?!\d)(Z(?![a-z])|\+\d\d:?\d\d)?"
)

OnProblem = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class MediaFile:
    """A still or a recording, as it was when its folder was listed."""

    path: str
    size: int
    modified: float
    named_time: datetime | None
    masks: Sequence[Polygon]
    """Those of its camera."""

    @property
    def is_still(self) -> bool:
        """Whether it is one picture."""
        return Path(self.path).suffix.lower() in IMAGE_SUFFIXES

    @property
    def time(self) -> datetime:
        """The timestamp in its name, or else when it was last written."""
        return self.named_time or datetime.fromtimestamp(self.modified, UTC)


def time_in_name(name: str, zone: tzinfo) -> datetime | None:
    """The first timestamp such as 2026-03-01_14-30-05 or 20260301143005. It is in `zone` unless it names its own."""
    for found in _TIMESTAMP.finditer(name):
        with suppress(ValueError):
            moment = datetime.fromisoformat("{}-{}-{}T{}:{}:{}".format(*found.groups()) + (found[8] or ""))
            return moment.replace(microsecond=int(found[7] or 0) * 1000, tzinfo=moment.tzinfo or zone).astimezone(UTC)
    return None


def list_files(source: Source, on_problem: OnProblem) -> list[MediaFile]:
    """The file that `source` names, or the stills and recordings at any depth under its folder, by path."""
    found = within(source.timeout, source, _walk(source, on_problem))
    return sorted((file for batch in found for file in batch), key=lambda file: file.path)


def read_still(file: MediaFile, timeout: float) -> CameraFrame:
    """Decode one image. A half-written one is an error."""
    if file.size > MAX_STILL_BYTES:
        raise CameraError(file.path, "unreadable", f"larger than {MAX_STILL_BYTES // 10**6} MB; scale it down.")
    try:
        [content] = within(timeout, file.path, map(Path.read_bytes, [Path(file.path)]))
    except OSError as error:
        raise CameraError(file.path, "unreachable", f"{error.strerror}.") from None
    try:
        jpeg, pixels = admit_image(content)
    except UserError as error:
        raise CameraError(file.path, "unreadable", f"{error}.") from None
    return CameraFrame(pixels, file.time, 0, file.path, jpeg, file.masks)


def _walk(source: Source, on_problem: OnProblem) -> Iterator[list[MediaFile]]:
    """In small batches, so that the deadline catches a hung share and not a large folder."""

    def describe(path: Path) -> MediaFile:
        status = path.stat()
        return MediaFile(str(path), status.st_size, status.st_mtime, time_in_name(path.name, source.zone), source.masks)

    def report(error: OSError) -> None:
        if Path(error.filename) == root:
            raise error
        if not isinstance(error, FileNotFoundError):  # recorders delete their oldest files at any time
            on_problem(f"{error.filename}: {error.strerror}.")

    root, suffixes = Path(source.url), IMAGE_SUFFIXES | VIDEO_SUFFIXES
    try:
        if root.is_file():
            yield [describe(root)]
            return
        for folder, subfolders, names in os.walk(root, onerror=report):
            subfolders[:] = [name for name in subfolders if not name.startswith((".", "@"))]  # @eaDir: NAS thumbnails
            for start in range(0, len(names), 200):
                batch = []
                for name in names[start : start + 200]:
                    if not name.startswith(".") and (path := Path(folder, name)).suffix.lower() in suffixes:
                        try:
                            batch.append(describe(path))
                        except OSError as error:
                            report(error)
                yield batch
    except FileNotFoundError:
        cause = "no such file or folder. A stream starts with rtsp:// or http://."
        raise CameraError(source, "not found", cause) from None
    except OSError as error:
        raise CameraError(source, "unreachable", f"{error.strerror}.") from None
