"""Saving frames with their boxes drawn, as one image, a video or a folder of images."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from pipeline.cameras.readers import CameraFrame
from pipeline.core.detections import Detections
from pipeline.core.drawing import draw_detections
from pipeline.core.errors import UserError
from pipeline.core.images import IMAGE_SUFFIXES, Pixels

Save = Callable[[CameraFrame, Detections], None]
MILLISECOND = Fraction(1, 1000)


@contextmanager
def open_drawings(out: Path, source: Path) -> Iterator[Save]:
    """Yield the function that saves a frame. `out` may not be `source` or lie in it."""
    if out.resolve().is_relative_to(source.resolve()):
        raise UserError(f"--draw {out} would write over or into the input. Give another path.")
    suffix = out.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        if source.is_dir() or source.suffix.lower() not in IMAGE_SUFFIXES:
            raise UserError(f"--draw {out} holds one picture. For many frames, give a folder or an .mp4.")
        yield lambda frame, found: _save_picture(frame, found, out)
    elif suffix == ".mp4":
        if source.is_dir():
            raise UserError(f"--draw {out} holds one video. For a folder of inputs, give a folder.")
        out.parent.mkdir(parents=True, exist_ok=True)
        with open_video(out) as add:
            yield lambda frame, found: add(draw_detections(frame.pixels, found), frame.captured_at)
    else:
        yield lambda frame, found: _save_picture(frame, found, out / _name(frame, source))


@contextmanager
def open_video(out: Path | BinaryIO) -> Iterator[Callable[[Pixels, datetime], None]]:
    """Yield the function that adds a picture, with the time it was taken, to an MP4 that browsers play."""
    import av

    with av.open(out, "w", "mp4") as container:
        stream = container.add_stream("libx264", options={"preset": "veryfast"})
        stream.codec_context.time_base = MILLISECOND
        start: datetime | None = None
        last_time = -1

        def add(pixels: Pixels, moment: datetime) -> None:
            nonlocal start, last_time
            if start is None:
                start = moment
                stream.height, stream.width = (side + side % 2 for side in pixels.shape[:2])
            picture = av.VideoFrame.from_ndarray(pixels, "rgb24")
            last_time = max(last_time + 1, round((moment - start).total_seconds() * 1000))
            picture.pts, picture.time_base = last_time, MILLISECOND
            container.mux(stream.encode(picture))

        try:
            yield add
        finally:  # a stream ends with Ctrl-C, and what came before must still play
            if start:
                container.mux(stream.encode())


def _name(frame: CameraFrame, source: Path) -> Path:
    if not source.exists():
        return Path(f"{frame.index:06}.jpg")
    file = Path(frame.source)
    name = file.absolute().relative_to(source.absolute()) if source.is_dir() else Path(file.name)
    return name if name.suffix.lower() in IMAGE_SUFFIXES else name / f"{frame.index:06}.jpg"


def _save_picture(frame: CameraFrame, found: Detections, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(draw_detections(frame.pixels, found)).save(path, quality=90)
