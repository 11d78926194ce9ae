"""Stills and recordings for tests, and hours whose split is known."""

import os
from datetime import UTC, datetime, timedelta
from itertools import count

import av

from pipeline.core.images import encode_jpeg
from pipeline.core.splits import hour_group, split_of

FIRST_DAY = datetime(2025, 3, 1, tzinfo=UTC)


def encoder_options(codec, gop):
    """A keyframe every `gop` frames exactly, each with its parameter sets, and B-frames between them."""
    shared = f"keyint={gop}:min-keyint={gop}:scenecut=0:bframes=2:repeat-headers=1"
    if codec == "libx265":
        return {"preset": "ultrafast", "x265-params": f"{shared}:open-gop=0:log-level=none:pools=none"}
    return {"preset": "ultrafast", "x264-params": shared}


def write_video(path, frames, *, fps=5, gop=5, codec="libx264", rotation=0, metadata=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        container.metadata.update(metadata or {})
        stream = container.add_stream(codec, fps, encoder_options(codec, gop))
        stream.height, stream.width = frames[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode(None))
    return path


def write_still(path, pixels, moment=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_jpeg(pixels))
    if moment:
        os.utime(path, (moment.timestamp(), moment.timestamp()))
    return path


def hours_in(split, *cameras, start=FIRST_DAY):
    """The hours from `start` on that are in `split` for each of these (plant, area)."""
    hours = (start + timedelta(hours=index) for index in count())
    return (hour for hour in hours if all(split_of(hour_group(*camera, hour)) == split for camera in cameras))
