"""A tiny real bundle whose answers a test can foresee, and scenes for it."""

import numpy as np
import onnx.parser
import onnxruntime

from pipeline.core.detections import HEAD, HELMET, Detections
from pipeline.core.files import hash_bytes
from pipeline.core.settings.training import Preprocessing
from pipeline.inference.bundle import Bundle, Lineage, Manifest, Thresholds
from pipeline.inference.selftest import run_self_test

CELL = 32
NETWORK = """
<ir_version: 8, opset_import: ["" : 17]>
colours (uint8[1, H, W, 3] image) => (float[1, A, 4] boxes, float[1, A, 2] scores)
<float[2, 3, 1, 1] mix = {{-1, 1, 0, 1, -1, 0}}, float gain = {{{gain}}}, float zero = {{0}}, float one = {{1}},
 int64[3] flat = {{1, -1, 2}}, int64[1] first = {{0}}, float cell = {{32}}, int64[4] xyxy = {{1, 0, 1, 0}},
 float[4] far = {{0, 0, 32, 32}}, int64 origin = {{0}}>
{{
    real = Cast<to = 1>(image)
    planes = Transpose<perm = [0, 3, 1, 2]>(real)
    cells = AveragePool<kernel_shape = [32, 32], strides = [32, 32]>(planes)
    tint = Conv(cells, mix)
    scaled = Mul(tint, gain)
    clipped = Clip(scaled, zero, one)
    last = Transpose<perm = [0, 2, 3, 1]>(clipped)
    scores = Reshape(last, flat)
    batchless = Gather<axis = 0>(last, origin)
    plane = Gather<axis = 2>(batchless, origin)
    everywhere = GreaterOrEqual(plane, zero)
    indices = NonZero(everywhere)
    rows = Transpose<perm = [1, 0]>(indices)
    corners = Gather<axis = 1>(rows, xyxy)
    units = Cast<to = 1>(corners)
    near = Mul(units, cell)
    unbatched = Add(near, far)
    boxes = Unsqueeze(unbatched, first)
}}
"""


def colour_bundle(folder, gain=1.0, confidence=0.5, dataset=None):
    """Scores each 32 px cell: its redness times `gain` as `head`, its greenness as `helmet`. A gain of 0 is blind."""
    network = onnx.parser.parse_model(NETWORK.format(gain=f"{gain / 255:.10f}")).SerializeToString()
    session = onnxruntime.InferenceSession(network)
    manifest = Manifest(
        model_sha256=hash_bytes(network),
        classes=(HELMET, HEAD),
        preprocessing=Preprocessing(),
        thresholds=Thresholds(confidence={HELMET: confidence, HEAD: confidence}),
        lineage=Lineage(preset="colours", weights=hash_bytes(b"weights"), steps=0, dataset=dataset),
        self_test=run_self_test(lambda image: tuple(out[0] for out in session.run(None, {"image": image[None]}))),
    )
    return Bundle.create(folder, network, manifest)


def scene(*squares, size=(320, 192), seed=0):
    """Grey noise with (label, column, row, strength from 0 to 1) squares. Returns the pixels and their truth."""
    grey = np.random.default_rng(seed).integers(90, 130, (size[1], size[0], 1), dtype=np.uint8)
    pixels, boxes = grey.repeat(3, axis=2), []
    for label, column, row, strength in squares:
        left, top, level = column * CELL, row * CELL, round(255 * strength)
        pixels[top : top + CELL, left : left + CELL] = (level, 0, 0) if label == HEAD else (0, level, 0)
        boxes.append([left, top, left + CELL, top + CELL])
    return pixels, Detections.of(boxes, [square[0] for square in squares])
