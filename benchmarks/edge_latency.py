"""From a bare head in view to the siren's command, through RTSP and the real agent.

Three simulated 1080p cameras show an empty hall, and in turn a val photo with one bare head for 1.5 seconds.
"""

import argparse
import json
import shlex
import statistics
import tempfile
import time
from datetime import datetime
from pathlib import Path

import av

from benchmarks.edge_rig import WORKER, Footage, rig
from pipeline.cameras.readers import Source, open_frames
from pipeline.core.images import resize
from pipeline.core.settings.params import Params
from pipeline.datasets.formats.read import read_samples
from pipeline.inference.bundle import Bundle
from pipeline.inference.starter import STARTER_BUNDLE

FPS, CAMERAS, VISITS = 12, 3, 5
LEAD_IN, PERIOD, SHOWN = 10 * FPS, 6 * FPS + 1, 18
"""In frames. The odd period has each visit start at another point between two examined frames."""


def entrances(camera):
    return [LEAD_IN + camera * 2 * FPS + visit * PERIOD for visit in range(VISITS)]


def film(options):
    """One file a camera, with no B-frames and a keyframe every two seconds, as cameras send."""
    hall = next(open_frames(Source(str(options.data / WORKER)))).pixels
    samples = (sample for sample in read_samples(options.photos, Params())[0] if sample.split == "val")
    photos = (sample.pixels() for sample in samples if len(sample.truth.named("head")) == 1)
    for camera in range(CAMERAS):
        pictures = [av.VideoFrame.from_ndarray(hall, format="rgb24").reformat(format="yuv420p")] * (
            LEAD_IN + 7 * PERIOD
        )
        for start, photo in zip(entrances(camera), photos, strict=False):
            view, width = hall.copy(), min(1600, round(photo.shape[1] * 720 / len(photo)))
            view[200:920, 160 : 160 + width] = resize(photo, width, 720)
            pictures[start : start + SHOWN] = [av.VideoFrame.from_ndarray(view, format="rgb24")] * SHOWN
        with av.open(str(options.work / f"camera-{camera}.mp4"), "w") as container:
            settings = {"preset": "ultrafast", "tune": "zerolatency", "g": str(2 * FPS), "threads": "1"}
            stream = container.add_stream("libx264", FPS, settings)
            stream.height, stream.width = hall.shape[:2]
            for index, picture in enumerate(pictures):
                picture.pts = index
                container.mux(stream.encode(picture))
            container.mux(stream.encode(None))


def measure(options, sirens):
    names = [f"camera-{camera}" for camera in range(CAMERAS)]
    action = shlex.join(["sh", "-c", 'echo "$HELMETLOOP_CAMERA $(date +%s.%N)" >> "$0"', sirens.name])
    settings = {"alarms_per_minute": 600}
    with rig(Bundle.open(options.model), {name: {} for name in names}, settings, ["--on-alarm", action]) as device:
        cameras = [device.replay(name, Footage(options.work / f"{name}.mp4")) for name in names]
        device.watch()
        assert time.time() < cameras[0].started + LEAD_IN / FPS, "the agent was too slow to start"
        time.sleep(cameras[-1].started + entrances(CAMERAS - 1)[-1] / FPS + 3 - time.time())
        lines = device.lines()
    rung = [line.split() for line in sirens.read().splitlines()]
    for number, (name, camera) in enumerate(zip(names, cameras, strict=True)):
        for start in entrances(number):
            shown = camera.started + start / FPS
            delays = [float(at) - shown for who, at in rung if who == name and 0 <= float(at) - shown < 4]
            seen = [line for line in lines if line["camera"] == name and 0 <= taken(line) - shown < 2]
            bare = [any(row["label"] == "head" for row in line["detections"]) for line in seen]
            yield min(delays, default=None), bare.index(True) + 1 if any(bare) else None


def taken(line):
    return datetime.fromisoformat(line["captured_at"]).timestamp()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="The folder of Intel's two sample clips.")
    parser.add_argument("--photos", type=Path, required=True, help="A labelled set with a val split.")
    parser.add_argument("--work", type=Path, required=True, help="Keeps the films between runs.")
    parser.add_argument("--model", type=Path, default=STARTER_BUNDLE)
    parser.add_argument("--prepare", action="store_true", help="Only make the films.")
    options = parser.parse_args()
    if options.prepare or not options.work.exists():
        options.work.mkdir(parents=True, exist_ok=True)
        film(options)
    if not options.prepare:
        with tempfile.NamedTemporaryFile("r") as sirens:
            delays, frames = zip(*measure(options, sirens), strict=True)
        timed = sorted(round(delay, 2) for delay in delays if delay)
        figures = {"visits": len(delays), "alarms": len(timed), "median": statistics.median(timed), "seconds": timed}
        print(json.dumps(figures | {"frames_until_first_detection": frames}))


if __name__ == "__main__":
    main()
