"""How many cameras two cores hold at 5 frames a second, beside a loop of OpenCV and YOLO26n in ONNX Runtime.

`--data` is the folder of Intel's two sample clips.

export   writes YOLO26n to `--peer`. It needs `ultralytics`, which is no dependency of helmetloop.
cost     CPU time for a second of footage, for both.
alarms   the alarms with and without skipping, and how soon each person is found.
live     the agent on `--cameras` RTSP streams of `--clip`.
"""

import argparse
import json
import math
import os
import shutil
import tempfile
import threading
import time
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import onnxruntime

from benchmarks.edge_rig import EMPTY_PACKETS, PEOPLE, WORKER, Footage, rig
from pipeline.core.settings.cameras import Camera
from pipeline.core.watching import WatchedCamera
from pipeline.edge.watch import Watch
from pipeline.inference.bundle import Bundle
from pipeline.inference.starter import STARTER_BUNDLE
from tests.support.devices import station
from tests.support.footage import hours_in

CORES, FPS, PEER_SECONDS, LIVE_SECONDS = 2, 5, 10, 20
ENTRANCES = (6.2, 23.0, 50.6, 74.8, 92.6, 123.6)
"""Model-labelled: the second at which each of the six bare heads is first whole in the picture."""


def export(options, scratch):
    """With random weights, which take the same time: its head has no NMS. 640x384 is its cheapest fit for 16:9."""
    (scratch / "Ultralytics").mkdir()
    os.environ.update(YOLO_OFFLINE="1", YOLO_CONFIG_DIR=str(scratch), YOLO_AUTOINSTALL="false")
    import ultralytics

    ultralytics.settings.update(sync=False)
    with chdir(scratch):
        written = Path(
            ultralytics.YOLO("yolo26n.yaml").export(format="onnx", imgsz=(384, 640), simplify=False)
        ).resolve()
    shutil.move(written, options.peer)


def clips(options, scratch):
    """Named for a train hour, in which a device also looks for hard cases."""
    hour = next(hours_in("train", ("plant", "camera")))
    paths = {name: scratch / f"{name}_{hour:%Y-%m-%d_%H-%M-%S}.mp4" for name in ("worker", "people", "empty")}
    shutil.copy(options.data / WORKER, paths["worker"])
    shutil.copy(options.data / PEOPLE, paths["people"])
    Footage(options.data / WORKER, EMPTY_PACKETS).save(paths["empty"], 60)
    return paths


def watch_file(bundle, path, scratch):
    """The agent's own reading, examining and spooling. Returns its lines, and its CPU seconds for each of footage."""
    device, lines = station(Path(tempfile.mkdtemp(dir=scratch)), bundle), []
    watch, camera = (
        Watch(device, lambda line, _: lines.append(line)),
        Camera(name="camera", plant="plant", url=str(path)),
    )
    device.runtime.news = finished = threading.Event()
    started = time.process_time()
    watch.follow([WatchedCamera(camera=camera)])
    finished.wait()
    watch.stop()
    device.dispatcher.close()
    return lines, (time.process_time() - started) / (len(lines) / FPS)


def peer_loop(session, path):
    """CPU seconds for each of footage. Every frame costs the same, so it reads only the start."""
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    rate, frames, started = capture.get(cv2.CAP_PROP_FPS), 0, time.process_time()
    for index in range(round(PEER_SECONDS * rate)):
        if capture.grab() and math.floor(index * FPS / rate) >= frames:
            picture = cv2.resize(capture.retrieve()[1], (640, 360))
            padded = cv2.copyMakeBorder(picture, 12, 12, 0, 0, cv2.BORDER_CONSTANT, value=(114, 114, 114))
            session.run(None, {"images": cv2.dnn.blobFromImage(padded, 1 / 255, swapRB=True)})
            frames += 1
    return (time.process_time() - started) / (frames / FPS)


def cost(options, scratch):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(options.peer, settings)
    session.run(None, {"images": np.zeros((1, 3, 384, 640), np.float32)})
    for name, path in clips(options, scratch).items():
        ours, peer = watch_file(Bundle.open(options.model), path, scratch)[1], peer_loop(session, path)
        figures = {"ms": 1000 * ours, "peer_ms": 1000 * peer, "cameras": CORES / ours, "peer_cameras": CORES / peer}
        report(clip=name, **figures, times=peer / ours)


def alarms(options, scratch):
    for name, path in clips(options, scratch).items():
        if name == "empty":
            continue
        lines, _ = watch_file(Bundle.open(options.model), path, scratch)
        with patch("pipeline.edge.scene.WHOLE_SECONDS", 0):
            unskipped, spent = watch_file(Bundle.open(options.model), path, scratch)
        report(clip=name, alarms=alarm_times(lines), unskipped=alarm_times(unskipped), unskipped_ms=1000 * spent)
        if name == "people":
            report(frames_until_first_detection=list(frames_until_found(lines)))


def alarm_times(lines):
    return [place / FPS for place, line in enumerate(lines) for _ in line["alarms"]]


def frames_until_found(lines):
    """For each person, counting the frame in which they enter as 1. None for one who is never found."""
    starts = [round(seconds * FPS) for seconds in ENTRANCES]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        bare = [any(row["label"] == "head" for row in line["detections"]) for line in lines[start : end - FPS]]
        yield bare.index(True) + 1 if any(bare) else None


def live(options, scratch):
    footage = Footage(clips(options, scratch)[options.clip])
    names = [f"camera-{index}" for index in range(options.cameras)]
    with rig(Bundle.open(options.model), {name: {} for name in names}) as device:
        for index, name in enumerate(names):
            device.replay(name, footage, index / len(names))
        device.watch()
        time.sleep(5)
        before, cpu, started = device.counts("frames"), sum(device.agent.cpu_times()[:2]), time.monotonic()
        time.sleep(LIVE_SECONDS)
        frames, seconds = device.counts("frames") - before, time.monotonic() - started
        report(
            clip=options.clip,
            cameras=len(names),
            frames_per_second=(frames["examined"] + frames["still"]) / seconds / len(names),
            dropped_percent=100 * frames["dropped"] / frames.total(),
            cores=(sum(device.agent.cpu_times()[:2]) - cpu) / seconds,
            megabytes=device.agent.memory_info().rss / 10**6,
        )


def report(**figures):
    print(json.dumps({key: round(value, 2) if isinstance(value, float) else value for key, value in figures.items()}))


def main():
    jobs = {job.__name__: job for job in (export, cost, alarms, live)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--data", type=Path, default=Path())
    parser.add_argument("--model", type=Path, default=STARTER_BUNDLE)
    parser.add_argument("--peer", type=Path, default=Path("yolo26n.onnx"))
    parser.add_argument("--clip", choices=("worker", "people", "empty"), default="people")
    parser.add_argument("--cameras", type=int, default=10)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        jobs[options.job](options, Path(scratch))


if __name__ == "__main__":
    main()
