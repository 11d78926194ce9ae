"""Frames a second from a decoded 1080p frame to boxes, in each runtime and beside effdet's D1, and a cold `detect`.

    python -m benchmarks.speed --data clip.mp4 --exports speed-models

It needs `pip install effdet`, and a processor with bfloat16.
The first run exports the models into the folder, and later ones reuse them.
"""

import io
import statistics
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cameras.readers import Source, open_frames
from pipeline.cli.output import print_table
from pipeline.core.files import hash_bytes
from pipeline.core.images import encode_jpeg
from pipeline.core.settings.training import Preprocessing
from pipeline.inference.bundle import MODEL_FILE, Bundle
from pipeline.inference.detector import Detector
from pipeline.inference.parallel import map_frames
from pipeline.inference.starter import STARTER_BUNDLE
from pipeline.training.quantise import quantise_bundle

WARM_UP = 4
TILED = (Preprocessing(size=1280, tile=736), Preprocessing(size=1920, tile=704))
INPUT = (384, 640)
"""What a 1080p frame becomes, with its padding."""


def export_effdet(ours, folder):
    """effdet's D1 for two classes, with random weights and a fixed input shape. It is spared decoding its boxes."""
    import effdet
    import torch

    network = effdet.create_model("efficientdet_d1", num_classes=2, pretrained_backbone=False, image_size=INPUT)

    class Peer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, image):
            logits, offsets = self.network(image.permute(0, 3, 1, 2).float() / 128 - 1)
            boxes = torch.cat([level.permute(0, 2, 3, 1).reshape(1, -1, 4) for level in offsets], 1)
            scores = torch.cat([level.permute(0, 2, 3, 1).reshape(1, -1, 2) for level in logits], 1)
            return boxes, (scores - 10).sigmoid()  # so that random weights leave NMS nothing to do

    peer, buffer, image = Peer(), io.BytesIO(), torch.randint(255, (1, *INPUT, 3), dtype=torch.uint8)
    for layer in peer.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        peer(image)  # real statistics keep the activations out of the slow, denormal range
    names = {"input_names": ["image"], "output_names": ["boxes", "scores"]}
    torch.onnx.export(peer.eval(), (image,), buffer, opset_version=17, dynamo=False, **names)
    ours.derive(folder, {MODEL_FILE: buffer.getvalue()}, model_sha256=hash_bytes(buffer.getvalue()))


def rate(results):
    """Results a second, after the first few."""
    times = [time.perf_counter() for _ in results][WARM_UP:]
    return f"{(len(times) - 1) / (times[-1] - times[0]):.1f}"


def cold_detect(photo, model):
    """The median seconds of five new processes."""
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run(
            [Path(sys.executable).with_name("helmetloop"), "detect", photo, "--model", model],
            check=True,
            capture_output=True,
        )
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main(
    data: Annotated[Path, typer.Option(help="A 1080p video.")],
    exports: Annotated[Path, typer.Option(help="A folder for the exported models.")],
    model: Annotated[Path, typer.Option(help="A bundle.")] = STARTER_BUNDLE,
    frames: Annotated[int, typer.Option(help="Timed for each figure; 0 only exports.")] = 96,
) -> None:
    """Print each model's rate with all cores on one frame, and with a frame on each core."""
    pictures = [frame.pixels for frame in islice(open_frames(Source(str(data))), 0, 200, 25)]
    ours = Bundle.open(model)
    if not (exports / ours.id).exists():
        quantise_bundle(ours, pictures, exports / ours.id)
    if not (exports / "effdet").exists():
        export_effdet(ours, exports / "effdet")
    if not frames:
        return
    tiled = [ours.derive(exports / str(one.size), {}, preprocessing=one) for one in TILED]
    int8, peer = Bundle.open(exports / ours.id), Bundle.open(exports / "effdet")
    rows = []
    for name, bundle, runtime in (
        ("cross-d1", ours, "onnxruntime"),
        ("cross-d1", ours, "openvino"),
        ("cross-d1", ours, "openvino-bf16"),
        ("cross-d1, INT8", int8, "onnxruntime"),
        ("cross-d1, INT8", int8, "openvino"),
        ("cross-d1, INT8", int8, "openvino-bf16"),
        ("effdet's D1", peer, "onnxruntime"),
        *((f"cross-d1, tiled at {one.manifest.preprocessing.size}", one, "onnxruntime") for one in tiled),
    ):
        clip = list(islice(cycle(pictures), WARM_UP + (frames // 8 if bundle in tiled else frames)))
        in_turn = rate(map(Detector(bundle, runtime=runtime).detect, clip))
        rows.append([name, runtime, in_turn, rate(map_frames(bundle, runtime, Detector.detect, clip))])
    print_table(["Model", "Runtime", "One frame at a time", "A frame on each core"], rows)
    (exports / "photo.jpg").write_bytes(encode_jpeg(pictures[-1]))
    print(f"A cold `detect photo.jpg`: {cold_detect(exports / 'photo.jpg', model):.2f} s")


if __name__ == "__main__":
    typer.run(main)
