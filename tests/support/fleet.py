"""A fleet of simulated devices and real agents around the real hub, and real bundles that are bad in one way each."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import onnx.parser
import onnxruntime
from PIL import Image

from pipeline.core.detections import HEAD, HELMET
from pipeline.core.files import hash_bytes
from pipeline.edge.runtime import WAITING_FRAMES
from pipeline.inference.bundle import MODEL_FILE
from pipeline.inference.selftest import run_self_test
from pipeline.release.devices import last_report
from pipeline.release.rollout import fleet_progress
from pipeline.simulation.devices import SimulatedDevice
from pipeline.store.tables.release import Device
from tests.support.bundles import NETWORK, colour_bundle, scene

# Both add nothing to the boxes, and both treat the self-test's small pattern more kindly than a frame.
SLOW = """
    size = Shape<start = 0, end = 1>(unbatched)
    wide = Constant<value = int64[2] {26, 26}>()
    square = Mul(size, wide)
    nought = ReduceMin<keepdims = 0>(near)
    zeros = Expand(nought, square)
    product = MatMul(zeros, zeros)
    again = MatMul(product, zeros)
    extra = ReduceMax<keepdims = 0>(again)
"""
CRASHING = """
    shape = Constant<value = int64[1] {64}>()
    fixed = Reshape(near, shape)
    extra = ReduceMin<keepdims = 0>(fixed)
"""


def shift(frames=3, strength=1.0):
    """Frames that each show three helmets and a bare head."""
    people = [(HELMET, 0, 0), (HELMET, 9, 0), (HELMET, 0, 5), (HEAD, 9, 5)]
    return [scene(*((*person, strength) for person in people), seed=seed)[0] for seed in range(frames)]


def bad_bundle(kind, folder):
    """Each passes its self-test."""
    if kind in ("blind", "blind at dusk"):
        return colour_bundle(folder, gain={"blind": 0, "blind at dusk": 0.6}[kind])
    good = colour_bundle(folder / "good")
    thresholds = good.manifest.thresholds
    if kind == "alarms on everything":
        everything = thresholds.model_copy(update={"confidence": {HELMET: 0, HEAD: 0}})
        return good.derive(folder, {}, classes=(HEAD, HELMET), thresholds=everything)
    if kind == "misses bare heads":
        return good.with_thresholds(thresholds.model_copy(update={"confidence": {HELMET: 0.5, HEAD: 2}}), folder)
    extra = {"too slow": SLOW, "crashes on frames": CRASHING}[kind] + "more = Add(unbatched, extra)\n"
    text = NETWORK.format(gain=f"{1 / 255:.10f}").replace(
        "boxes = Unsqueeze(unbatched", extra + "boxes = Unsqueeze(more"
    )
    network = onnx.parser.parse_model(text).SerializeToString()
    session = onnxruntime.InferenceSession(network)
    self_test = run_self_test(lambda image: tuple(out[0] for out in session.run(None, {"image": image[None]})))
    return good.derive(folder, {MODEL_FILE: network}, model_sha256=hash_bytes(network), self_test=self_test)


def rollout(store, fleet="default"):
    return fleet_progress(store)[fleet]["rollout"]


def save_frames(folder, frames):
    folder.mkdir(parents=True, exist_ok=True)
    for index, pixels in enumerate(frames):
        Image.fromarray(pixels).save(folder / f"{index:03}.png")
    return folder


class AgentProcess:
    """`helmetloop edge run` on a folder of frames."""

    def __init__(self, root, token, frames, poll):
        root.mkdir(parents=True)
        self.state, self.log, self._lines = root / "state", root / "log", root / "lines"
        command = [sys.executable, "-m", "pipeline", "edge", "run", "--threads", "1", "--poll", str(poll)]
        command += ["--state", self.state, "--source", frames]
        with self._lines.open("w") as out, self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, env=os.environ | {"HELMETLOOP_TOKEN": token}, stdout=out, stderr=log
            )

    def served(self):
        """Every model whose detections it has put out."""
        return {json.loads(line)["model"] for line in self._lines.read_text().split("\n")[:-1]}

    def timestamp(self):
        """The newest that it has verified."""
        return next(self.state.glob("metadata/*/timestamp.json")).read_bytes()

    def stop(self):
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        self.process.kill()


class Fleet:
    """Simulated devices poll when told to, and agents by the clock. `served` has each model's devices."""

    def __init__(self, hub, folder, simulated, agents=0, poll=0.5):
        self.hub, self.served, self.blank_frames = hub, {}, 0
        frames = save_frames(folder / "frames", shift(WAITING_FRAMES))
        names = [f"agent-{number}" for number in range(agents)]
        self.agents = {name: AgentProcess(folder / name, hub.token(name), frames, poll) for name in names}
        names = [f"device-{number:03}" for number in range(simulated)]
        self.devices = {name: SimulatedDevice(folder / name, hub.token(name)) for name in names}

    def poll(self, frames=(), names=None):
        """Each device polls once. A frame on which one finds nobody is blank."""
        for name in self.devices if names is None else names:
            for seen in self.devices[name].poll(frames):
                self.blank_frames += seen is None or not len(seen.detections)
                self.served.setdefault(seen and seen.model, set()).add(name)

    def running(self):
        """What the simulated devices have loaded, and what the agents last reported."""
        reported = {report.running for report in self.reports(self.agents)}
        return {device.runtime.model for device in self.devices.values()} | reported

    def reports(self, names):
        """What the hub last heard from each."""
        with self.hub.store.read() as session:
            return [last_report(session.get(Device, name)) for name in names]

    def close(self):
        for agent in self.agents.values():
            agent.stop()
        for device in self.devices.values():
            if device.link.client:
                device.link.client.close()
