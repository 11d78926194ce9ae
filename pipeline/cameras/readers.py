"""Every frame of any source. PyAV is imported only once there is video to decode."""

from collections.abc import Generator
from pathlib import Path

from pipeline.cameras.files import MediaFile, OnProblem, list_files, read_still
from pipeline.cameras.sources import CameraError, CameraFrame, Source

__all__ = ["CameraError", "CameraFrame", "Source", "open_frames"]


def open_frames(source: Source, on_problem: OnProblem = lambda _: None) -> Generator[CameraFrame, None, None]:
    """Yield the frames of an image, a video file, a folder of either (by path) or an RTSP stream.

    A bad file in a folder goes to `on_problem`, as a line with its name and the cause, and the rest are read.
    Anything else raises `CameraError`: also a folder that gives no frame, and a stream that stalls or ends.
    """
    if source.live:
        from pipeline.cameras.video import stream_frames

        yield from stream_frames(source)
        return
    empty = True
    for file in list_files(source, on_problem):
        try:
            for frame in _file_frames(file, source.timeout):
                empty = False
                yield frame
        except CameraError as error:
            if error.state == "stalled" or Path(file.path) == Path(source.url):
                raise
            on_problem(str(error))
    if empty:
        raise CameraError(source, "not found", "the folder holds no image or video that can be read.")


def _file_frames(file: MediaFile, timeout: float) -> Generator[CameraFrame, None, None]:
    if file.is_still:
        yield read_still(file, timeout)
    else:
        from pipeline.cameras.video import recording_frames

        yield from recording_frames(file, timeout)
