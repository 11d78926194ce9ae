"""The real agent in its own process, with a real hub and RTSP server on loopback, and cameras that replay footage."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import av
import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from pipeline.app.assignments import assign
from pipeline.cameras.inventory import Entry, add_cameras
from pipeline.core.workspace import Workspace
from pipeline.store.store import Store
from tests.support.releases import Hub, Releases, wait_for
from tests.support.rtsp import PASSWORD, USERNAME, free_port, rtsp_server

WORKER, PEOPLE = "worker-zone-detection.mp4", "one-by-one-person-detection.mp4"
EMPTY_PACKETS = 25
"""The worker's clip starts with two seconds in which nobody is in view."""


class Footage:
    """A file's packets, or its first few, round and round with rising times and no new encoding."""

    def __init__(self, path, packets=None):
        self._container = av.open(str(path))
        self._stream = self._container.streams.video[0]
        whole = [packet for packet in self._container.demux(self._stream) if packet.size][:packets]
        self._packets = [(bytes(packet), packet.pts, packet.dts, packet.is_keyframe) for packet in whole]
        self._span = max(packet.pts for packet in whole) - whole[0].pts + whole[0].duration

    def packets(self, output, share=0.0):
        """For a new stream of `output`, from the keyframe at that share of the file, each with its time in seconds."""
        stream, base = output.add_stream_from_template(self._stream), self._stream.time_base
        keyframes = [index for index, packet in enumerate(self._packets) if packet[3]]
        first = keyframes[int(share * len(keyframes))]
        origin = self._packets[first][2]
        for index in count(first):
            laps, place = divmod(index, len(self._packets))
            content, pts, dts, is_keyframe = self._packets[place]
            packet, shift = av.Packet(content), laps * self._span - origin
            packet.stream, packet.time_base, packet.is_keyframe = stream, base, is_keyframe
            packet.pts, packet.dts = pts + shift, dts + shift
            yield packet, float(packet.dts * base)

    def save(self, path, seconds):
        with av.open(str(path), "w") as output:
            for packet, due in self.packets(output):
                if due >= seconds:
                    break
                output.mux(packet)
        return path


class Replay(threading.Thread):
    """One camera, which sends in real time from `started` on."""

    def __init__(self, url, footage, share=0.0):
        super().__init__(daemon=True)
        self.url, self.footage, self.share, self._stopping = url, footage, share, threading.Event()
        self.started = time.time()
        self.start()

    def run(self):
        with av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"}, timeout=60) as output:
            for packet, due in self.footage.packets(output, self.share):
                if self._stopping.wait(self.started + due - time.time()):
                    return
                output.mux(packet)

    def stop(self):
        self._stopping.set()
        self.join()


class Rig:
    """A device that runs `bundle` on cameras of the given names, each with its extra fields."""

    def __init__(self, cleanup, bundle, cameras, settings, options):
        self._cleanup, self.folder = cleanup, Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.releases, self.server = (
            Releases(Workspace(self.folder), self.folder),
            cleanup.enter_context(rtsp_server(self.folder)),
        )
        self.releases.ship(bundle=bundle)
        (self.folder / "site.yaml").write_text(f"fleets: [default, north]\nedge: {json.dumps(settings)}\n")
        entries = [
            Entry(name, "plant", self.server.url(name), USERNAME, PASSWORD, **more) for name, more in cameras.items()
        ]
        add_cameras(Workspace(self.folder), entries)
        self.hub = Hub(Store(Workspace(self.folder)))
        self.hub.start()
        cleanup.callback(self.hub.stop)
        self._names, self._port = list(cameras), free_port()
        self._http = httpx.Client(base_url=f"http://127.0.0.1:{self._port}", trust_env=False, timeout=300)
        self._start_agent(options)

    def _start_agent(self, options):
        command = [sys.executable, "-m", "pipeline", "edge", "run", "--state", self.folder / "device", "--poll", "3"]
        command += ["--metrics", str(self._port), *options]
        output, log = (self._cleanup.enter_context((self.folder / name).open("w")) for name in ("lines", "log"))
        environment = os.environ | {"HELMETLOOP_TOKEN": self.hub.token()}
        self.agent = psutil.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=log)
        self._cleanup.callback(self.agent.wait)
        self._cleanup.callback(self.agent.terminate)
        wait_for(lambda: "Running model" in (self.folder / "log").read_text(), 300)

    def replay(self, name, footage, share=0.0):
        camera = Replay(self.server.url(name), footage, share)
        self._cleanup.callback(camera.stop)
        return camera

    def watch(self):
        """Assign the cameras, and wait until each is watched."""
        assign(self.hub.store, "gate-1", self._names)
        wait_for(lambda: time.sleep(0.3) or self._http.get("/health").is_success, 300)

    def counts(self, metric):
        """One of the agent's counters, by outcome."""
        counts = Counter()
        for family in text_string_to_metric_families(self._http.get("/metrics").text):
            for sample in family.samples:
                if sample.name == f"helmetloop_{metric}_total":
                    counts[sample.labels["outcome"]] += round(sample.value)
        return counts

    def lines(self):
        return [json.loads(line) for line in (self.folder / "lines").read_text().split("\n")[:-1]]


@contextmanager
def rig(bundle, cameras, settings=None, options=()):
    with ExitStack() as cleanup:
        yield Rig(cleanup, bundle, cameras, settings or {}, options)
