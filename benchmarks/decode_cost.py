"""CPU seconds to examine a minute of 1080p25 footage, against an OpenCV read loop."""

import argparse
import statistics
import tempfile
import time
from itertools import islice
from pathlib import Path

import av
import cv2

from benchmarks.footage import FPS, GOP, Loop, encode_loop
from pipeline.cameras.files import list_files
from pipeline.cameras.health import Monitor
from pipeline.cameras.scenes import find_change
from pipeline.cameras.sources import Source
from pipeline.cameras.video import Bookmark, recording_keyframes
from pipeline.core.settings.cameras import Camera


def opencv_loop(path):
    capture, frames = cv2.VideoCapture(str(path)), 0
    while capture.read()[0]:
        frames += 1
    return frames


def plain_keyframes(path):
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.skip_frame = "NONKEY"
        return sum(frame.to_ndarray(format="rgb24") is not None for frame in container.decode(video=0))


def examined_keyframes(path):
    """All that a harvest does to a keyframe before it decides to run the model."""
    [file] = list_files(Source(str(path)), print)
    monitor, scene, frames = Monitor(Camera(name="camera", plant="plant", url=str(path))), None, 0
    for keyframe in recording_keyframes(file, 60, Bookmark(), lambda _: True):
        frame, frames = keyframe.frame, frames + 1
        assert monitor.examine(frame) is None
        if find_change(scene, frame.thumbnail, frame.height):
            scene = frame.thumbnail
    return frames


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a 1080p clip from a fixed camera")
    parser.add_argument("--megabits", type=float, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the encoded footage")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        name = f"moving-{arguments.megabits:g}.mp4"
        loop = Loop(encode_loop(arguments.data, (arguments.cache or Path(folder)) / name, 14, arguments.megabits))
        path = Path(folder, "minute.mp4")
        with av.open(str(path), "w") as container:
            for packet in islice(loop.packets(container), 60 * FPS):
                container.mux(packet)
        readers = {opencv_loop: 60 * FPS, plain_keyframes: 60 * FPS // GOP, examined_keyframes: 60 * FPS // GOP}
        seconds = {reader: [] for reader in readers}
        for _ in range(arguments.repeats):
            for reader, frames in readers.items():
                started = time.process_time()
                assert reader(path) == frames
                seconds[reader].append(time.process_time() - started)
    for reader, runs in seconds.items():
        median, spread = statistics.median(runs), f"{min(runs):.2f} to {max(runs):.2f}"
        print(f"{reader.__name__}: {median:.2f} s ({spread}), 1/{statistics.median(seconds[opencv_loop]) / median:.1f}")


if __name__ == "__main__":
    main()
