"""1080p25 H.264 as a camera would send it, made from a real clip."""

from fractions import Fraction
from itertools import count

import av
import numpy as np

FPS, GOP = 25, 50


def encode_loop(clip, path, seconds, megabits, *, still=False):
    """Play `clip` forwards and backwards, or hold its first picture under a sensor's noise. A known path is kept."""
    if path.exists():
        return path
    with av.open(str(clip)) as source:
        frames = (frame.reformat(1920, 1080, "yuv420p").to_ndarray() for frame in source.decode(video=0))
        pictures = [next(frames)] if still else list(frames)
    if still:
        noises = np.random.default_rng(0).integers(-1, 2, (7, *pictures[0].shape), dtype=np.int16)
        pictures = list((pictures[0] + noises).clip(0, 255).astype(np.uint8))
    pictures += pictures[-2:0:-1]
    rate = round(megabits * 1000)
    options = f"keyint={GOP}:min-keyint={GOP}:scenecut=0:bframes=0:bitrate={rate}:vbv-maxrate={rate}:vbv-bufsize={rate}"
    draft = path.with_name(f"draft-{path.name}")
    with av.open(str(draft), "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast", "x264-params": options})
        stream.width, stream.height = 1920, 1080
        for index in range(seconds * FPS):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pictures[index % len(pictures)], format="yuv420p")))
        container.mux(stream.encode(None))
    return draft.replace(path)


class Loop:
    """An encoded file, to be sent round and round without encoding it again."""

    def __init__(self, path):
        self._container = av.open(str(path))
        self.stream = self._container.streams.video[0]
        self._packets = [(bytes(packet), packet.is_keyframe) for packet in self._container.demux() if packet.size]

    def packets(self, output, start=0):
        """For a new stream of the container `output`, from frame `start` on."""
        stream = output.add_stream_from_template(self.stream)
        for index in count():
            content, is_keyframe = self._packets[(start + index) % len(self._packets)]
            packet = av.Packet(content)
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, FPS), is_keyframe
            packet.pts = packet.dts = index
            packet.duration = 1
            yield packet
