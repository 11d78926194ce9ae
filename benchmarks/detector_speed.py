"""The speed side of `benchmarks.detectors`: every model as a bundle, through the same code and on the same frames."""

import io
import math
import os
import tempfile
import time
from itertools import cycle, islice
from statistics import median

import onnx
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from benchmarks.speed import INPUT, export_effdet
from pipeline.cameras.readers import Source, open_frames
from pipeline.core.files import hash_bytes
from pipeline.inference.bundle import MODEL_FILE, Bundle
from pipeline.inference.detector import Detector
from pipeline.inference.starter import STARTER_BUNDLE

MARKERS = {"preset": "o", "peer": "s", "trained for longer": "*"}


class Yolo26n(torch.nn.Module):
    """For two classes, fused as its own exporter does it. Its random weights leave NMS nothing to do."""

    def __init__(self):
        super().__init__()
        from ultralytics.nn.tasks import DetectionModel

        network = DetectionModel("yolo26n.yaml", nc=2, verbose=False)
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        with torch.no_grad():
            network.train()(torch.rand(1, 3, *INPUT))  # real statistics keep it out of the slow, denormal range
        self.network = network.eval().fuse(verbose=False)
        self.network.model[-1].export, self.network.model[-1].format = True, "onnx"

    def forward(self, image):
        rows = self.network(image.permute(0, 3, 1, 2).float() / 255).transpose(1, 2)
        return rows[..., :4], rows[..., 4:]


def export_peers(folder):
    """With random weights and a fixed input shape, both of which favour them."""
    ours = Bundle.open(STARTER_BUNDLE)
    if not (folder / "effdet-d1").exists():
        export_effdet(ours, folder / "effdet-d1")
    if not (folder / "yolo26n").exists():
        buffer, image = io.BytesIO(), torch.zeros(1, *INPUT, 3, dtype=torch.uint8)
        names = {"input_names": ["image"], "output_names": ["boxes", "scores"]}
        with tempfile.TemporaryDirectory() as settings:
            os.environ.update(YOLO_OFFLINE="1", YOLO_CONFIG_DIR=settings, YOLO_AUTOINSTALL="false")
            torch.onnx.export(Yolo26n().eval(), (image,), buffer, opset_version=17, dynamo=False, **names)
        ours.derive(folder / "yolo26n", {MODEL_FILE: buffer.getvalue()}, model_sha256=hash_bytes(buffer.getvalue()))


def count_parameters(bundle):
    """As it ships, with batch norm folded in."""
    graph = onnx.load(bundle.folder / MODEL_FILE).graph
    return sum(math.prod(tensor.dims) for tensor in graph.initializer)


def frame_rates(bundles, video, count, threads):
    """From a decoded frame to boxes in ONNX Runtime, by the median. The models take turns, ten frames at a time."""
    pictures = [frame.pixels for frame in islice(open_frames(Source(str(video))), 0, 250, 25)]
    detectors = {name: Detector(bundle, threads) for name, bundle in bundles.items()}
    seconds = {name: [] for name in bundles}
    for name in islice(cycle(bundles), len(bundles) * math.ceil(count / len(pictures))):
        for pixels in pictures:
            start = time.perf_counter()
            detectors[name].detect(pixels)
            seconds[name].append(time.perf_counter() - start)
    return {name: 1 / median(times) for name, times in seconds.items()}


def draw(points):
    """`points` maps a name to its frame rate, its AP50 and its key in `MARKERS`."""
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes = figure.subplots()
    for group, marker in MARKERS.items():
        own = [point[:2] for point in points.values() if point[2] == group]
        axes.scatter([x for x, _ in own], [y for _, y in own], 130 if marker == "*" else 45, marker=marker, label=group)
    for name, (rate, ap50, group) in points.items():
        shift, side = (-7, "right") if group == "peer" else (7, "left")
        axes.annotate(name, (rate, ap50), (shift, 0), textcoords="offset points", fontsize=9, ha=side, va="center")
    axes.set(xscale="log", ylim=(-0.03, 1.02), xlabel="1080p frames a second, on one core", ylabel="AP50 on val")
    axes.set_xticks([1, 2, 5, 10, 20, 50, 100, 200])
    axes.minorticks_off()
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.margins(x=0.22)
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")
    return figure
