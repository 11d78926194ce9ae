"""One `helmetloop run harvest` that watches many live RTSP cameras. Halfway through, some of them die or stall."""

import argparse
import json
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import count, cycle, islice, pairwise
from pathlib import Path

import av
import numpy as np
import psutil
from sqlalchemy import select

from benchmarks.footage import FPS, GOP, Loop, encode_loop
from pipeline.cameras.inventory import Entry, add_cameras
from pipeline.core.splits import hour_group, split_of
from pipeline.core.workspace import Workspace
from pipeline.services.addresses import SERVERS, answers
from pipeline.services.launch import launch
from pipeline.services.lifecycle import down
from pipeline.services.ports import choose_ports
from pipeline.services.processes import running_pid
from pipeline.store.store import Store
from pipeline.store.tables.cameras import CameraState
from tests.support.rtsp import PASSWORD, USERNAME, rtsp_server

PLANT, SAMPLE_SECONDS = "plant", 10
FATES = ("stalls", "dies", "hangs")
"""Its stream stops flowing; its server is killed; its server takes connections and never answers."""


class Publisher(threading.Thread):
    """Sends every stream in real time, with their keyframes out of step."""

    def __init__(self, loops):
        super().__init__(daemon=True)
        self.stopped, self.lag, self._streams = set(), 0.0, {}
        for place, (url, loop) in enumerate(loops.items()):
            container = av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}, timeout=60)
            self._streams[url] = container, loop.packets(container, start=place * GOP), place * 7 % GOP

    def run(self):
        started = time.monotonic()
        for index in count():
            self.lag = max(self.lag, time.monotonic() - started - index / FPS)
            time.sleep(max(0, started + index / FPS - time.monotonic()))
            if len(self.stopped) == len(self._streams):
                return
            for url, (container, packets, first) in self._streams.items():
                if index >= first and url not in self.stopped:
                    container.mux(next(packets))


def train_names(number):
    """The dearest case: in a val or test hour, a camera's frames would not be scored."""
    hours = datetime.now(UTC), datetime.now(UTC) + timedelta(hours=1)
    names = (f"camera-{index}" for index in count())
    wanted = (name for name in names if all(split_of(hour_group(PLANT, name, hour)) == "train" for hour in hours))
    return list(islice(wanted, number))


def cpu_seconds(*processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())


def watch(workspace, on_halfway, seconds):
    """Run the harvest. Returns its summary, each camera's frame times, its peak memory and its CPU seconds."""
    store, times, peak, cpu, halfway = Store(workspace), defaultdict(set), 0, 0, None
    command = [sys.executable, "-m", "pipeline", "run", "harvest", "--json"]
    with tempfile.TemporaryFile() as output, psutil.Popen(command, cwd=workspace.root, stdout=output) as harvest:
        while True:
            finished = harvest.poll() is not None
            with store.read() as session:
                for name, moment in session.execute(select(CameraState.name, CameraState.last_frame_at)):
                    if moment:
                        times[name].add(moment.timestamp())
            if finished:
                break
            peak, cpu = max(peak, harvest.memory_info().rss), cpu_seconds(harvest)
            if times and not halfway and time.time() > min(map(min, times.values())) + seconds / 2:
                halfway = on_halfway()
            time.sleep(0.5)
        output.seek(0)
        return json.load(output), {name: sorted(seen) for name, seen in times.items()}, halfway, peak, cpu


def rate(times, start, end):
    """Of the gaps between one camera's frames that end in this span."""
    gaps = [later - earlier for seen in times for earlier, later in pairwise(seen) if start <= later < end]
    figures = {"mean": np.mean(gaps), "p99": np.quantile(gaps, 0.99), "longest": max(gaps)}
    return {"gaps": len(gaps)} | {name: round(float(value), 2) for name, value in figures.items()}


def measure(arguments, folder, cleanup):
    cache, bits = arguments.cache or folder, arguments.megabits
    moving = Loop(encode_loop(arguments.data, cache / f"moving-{bits:g}.mp4", 14, bits))
    still = Loop(encode_loop(arguments.data, cache / f"still-{bits:g}.mp4", 6, bits, still=True))
    workspace = Workspace(Path(tempfile.mkdtemp(dir=folder)))
    settings = {"watch_seconds": arguments.seconds, "sample_seconds": SAMPLE_SECONDS}
    (workspace.root / "site.yaml").write_text(json.dumps({"harvest": settings}))
    (workspace.root / "params.yaml").touch()
    cleanup.callback(down, workspace)
    choose_ports(workspace, SERVERS)
    launch(workspace, "prefect")
    servers = {fate: cleanup.enter_context(rtsp_server(Path(tempfile.mkdtemp(dir=folder)))) for fate in FATES}

    # Only still cameras fail, so the frames to score stay as many.
    names, urls, loops = train_names(arguments.cameras), {}, {}
    fates = dict(zip([name for place, name in enumerate(names) if place % 5][: arguments.failing], cycle(FATES)))
    for place, name in enumerate(names):
        urls[name] = servers[fates.get(name, "stalls")].url(name)
        loops[urls[name]] = still if place % 5 else moving
    add_cameras(workspace, [Entry(name, PLANT, url, USERNAME, PASSWORD) for name, url in urls.items()])
    while not answers(workspace, "prefect", 10):
        assert running_pid(workspace, "prefect"), "Prefect did not start"
        time.sleep(0.2)
    publisher = Publisher(loops)
    publisher.start()
    cleanup.callback(publisher.join, 10)
    cleanup.callback(publisher.stopped.update, loops)

    def fail():
        publisher.stopped.update(urls[name] for name in fates)
        time.sleep(0.5)
        psutil.Process(servers["dies"].pid).kill()
        psutil.Process(servers["hangs"].pid).suspend()
        return time.time()

    prefect = psutil.Process(running_pid(workspace, "prefect"))
    others = {
        "cameras": [psutil.Process(), *(psutil.Process(server.pid) for server in servers.values())],
        "prefect": [prefect, *prefect.children(recursive=True)],
    }
    before, started = {name: cpu_seconds(*processes) for name, processes in others.items()}, time.monotonic()
    summary, times, halfway, peak, cpu = watch(Workspace(workspace.root), fail, arguments.seconds)
    survivors = [times.get(name, []) for name in names if name not in fates]
    return {
        "wall_seconds": round(time.monotonic() - started),
        "harvest": {"cpu_seconds": round(cpu, 1), "peak_mb": peak // 10**6},
        **{
            name: {
                "cpu_seconds": round(cpu_seconds(*processes) - before[name], 1),
                "mb": sum(process.memory_info().rss for process in processes) // 10**6,
            }
            for name, processes in others.items()
        },
        "publisher_lag_seconds": round(publisher.lag, 2),
        "all_alive": rate(times.values(), 0, halfway),
        "some_failing": rate(survivors, halfway, np.inf),
        "frames_per_survivor": Counter(map(len, survivors)),
        "failed": Counter(failure["state"] for failure in summary["failed"]),
        **{key: summary[key] for key in ("examined", "scored", "unchanged", "unhealthy", "held_out")},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a 1080p clip from a fixed camera")
    parser.add_argument("--cameras", type=int, default=113)
    parser.add_argument("--failing", type=int, default=20)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--megabits", type=float, default=4)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the encoded footage")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers are stopped
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        print(json.dumps(measure(parser.parse_args(), Path(folder), cleanup), indent=1))


if __name__ == "__main__":
    main()
