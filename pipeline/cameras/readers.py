"""Every frame of any source. PyAV is imported only once there is video to decode."""

from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.cameras.deadline import within
from pipeline.cameras.files import MediaFile, OnProblem, list_files, read_still
from pipeline.cameras.sources import CameraError, CameraFrame, Source

if TYPE_CHECKING:
    from pipeline.cameras.decoding import OnPacket

__all__ = ["CameraError", "CameraFrame", "Source", "open_frames", "stream_frames"]


def open_frames(
    source: Source, on_problem: OnProblem = lambda _: None, on_packet: "OnPacket | None" = None
) -> Generator[CameraFrame, None, None]:
    """Yield the frames of an image, a video file, a folder of either (by path) or a live camera.

    A bad file in a folder goes to `on_problem`, as a line with its name and the cause, and the rest are read.
    Anything else raises `CameraError`: also a folder that gives no frame, and a stream that stalls or ends.
    `on_packet` gets each packet of a video before it is decoded, but none of a source with masks, which they lack.
    """
    if source.live:
        yield from stream_frames(source, on_packet=on_packet)
        return
    empty = True
    for file in list_files(source, on_problem):
        try:
            for frame in _file_frames(file, source.timeout, None if source.masks else on_packet):
                empty = False
                yield frame
        except CameraError as error:
            if error.state == "stalled" or Path(file.path) == Path(source.url):
                raise
            on_problem(str(error))
    if empty:
        raise CameraError(source, "not found", "the folder holds no image or video that can be read.")


def stream_frames(
    source: Source, *, keyframes_only: bool = False, on_packet: "OnPacket | None" = None
) -> Generator[CameraFrame, None, None]:
    """A live camera from its next keyframe on. It never ends, except with a `CameraError`."""
    scheme = source.url.partition("://")[0].lower()
    if scheme in ("rtsp", "rtsps"):
        from pipeline.cameras.rtsp import rtsp_frames

        frames = rtsp_frames(source, keyframes_only, None if source.masks else on_packet)
    elif scheme in ("http", "https"):
        from pipeline.cameras.web import web_frames

        frames = web_frames(source)
    else:
        raise CameraError(source, "unreadable", "an address starts with rtsp://, rtsps://, http:// or https://.")
    return within(source.timeout, source, frames)


def _file_frames(file: MediaFile, timeout: float, on_packet: "OnPacket | None") -> Generator[CameraFrame, None, None]:
    if file.is_still:
        yield read_still(file, timeout)
    else:
        from pipeline.cameras.video import recording_frames

        yield from recording_frames(file, timeout, on_packet)
