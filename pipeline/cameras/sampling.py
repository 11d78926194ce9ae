"""Single frames of a camera: one now, or one every few seconds."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from pipeline.cameras.files import list_files
from pipeline.cameras.readers import open_frames, stream_frames
from pipeline.cameras.sources import CameraError, CameraFrame, Source

FILES_TRIED = 20


def latest_frame(source: Source) -> CameraFrame:
    """A live camera's next keyframe, or the first frame of the newest file that can be read."""
    if source.live:
        with closing(stream_frames(source, keyframes_only=True)) as frames:
            return next(frames)
    failure = CameraError(source, "not found", "the folder holds no image or video.")
    files = sorted(list_files(source, lambda _: None), key=lambda file: file.time, reverse=True)
    for file in files[:FILES_TRIED]:  # the newest may be half written
        try:
            with closing(open_frames(replace(source, url=file.path))) as frames:
                return next(frames)
        except CameraError as error:
            if error.state == "stalled":
                raise
            failure = error
    raise failure


def sample_stream(source: Source, every: float, seconds: float) -> Iterator[CameraFrame | CameraError]:
    """A frame now and `every` so often for `seconds`, or why there was none. A camera that comes back is read again.

    Each frame has a connection of its own: between frames, a camera costs no bandwidth, memory or CPU.
    """
    due = time.monotonic()
    end = due + seconds
    while True:
        try:
            yield latest_frame(source)
        except CameraError as error:
            yield error
            if error.state == "wrong password":  # cameras lock an account after a few tries
                return
        due = max(due + every, time.monotonic())
        if due >= end - 1e-6:
            return
        time.sleep(max(0, due - time.monotonic()))
