"""An INT8 copy of a bundle, calibrated on frames.

Only the 1x1 convolutions become integer. They hold most of the arithmetic, while the depthwise ones and
squeeze-excite get no faster. The layers that give boxes and scores stay exact.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from pipeline.core.detections import Floats
from pipeline.core.files import hash_bytes
from pipeline.core.images import Pixels
from pipeline.inference.bundle import MODEL_FILE, Bundle
from pipeline.inference.frames import Outputs, find_candidates
from pipeline.inference.runtimes import CPU
from pipeline.inference.selftest import run_self_test

MIN_CHANNELS = 16
WEIGHT_LEVELS = 63
"""Without VNNI, x86 adds two products in 16 bits, which weights of a full 8 bits would overflow."""
INPUT_LEVELS = 255
SELF_TEST_SLACK = 15
"""One rounding that falls the other way on another processor moves the outputs more than in floating point."""
REDUCTIONS = ("ReduceMin", "ReduceMax", "ReduceMean")


@dataclass(frozen=True)
class Seen:
    """What each channel of a tensor held during calibration."""

    low: Floats
    high: Floats
    mean: Floats


def quantise_bundle(bundle: Bundle, frames: Iterable[Pixels], folder: Path) -> Bundle:
    """Write the INT8 bundle, with the thresholds of `bundle`. It takes at least one frame."""
    model = onnx.load(bundle.folder / MODEL_FILE)
    weights = {one.name: numpy_helper.to_array(one) for one in model.graph.initializer}
    layers = _worthwhile_layers(model.graph, weights)
    seen = _calibrate(bundle, sorted({layer.input[0] for layer in layers}), frames)

    names = {layer.output[0] for layer in layers}
    nodes: list[onnx.NodeProto] = []
    for node in model.graph.node:
        nodes += _integer_layer(node, weights, seen[node.input[0]], model.graph) if node.output[0] in names else [node]
    used = {name for node in nodes for name in node.input}
    constants = [one for one in model.graph.initializer if one.name in used]
    model.graph.CopyFrom(helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, constants))

    network = model.SerializeToString()
    session = onnxruntime.InferenceSession(network, providers=[CPU])

    def run(image: Pixels) -> Outputs:
        boxes, scores = session.run(["boxes", "scores"], {"image": image[None]})
        return boxes[0], scores[0]

    return bundle.derive(
        folder,
        {MODEL_FILE: network},
        model_sha256=hash_bytes(network),
        lineage=bundle.manifest.lineage.model_copy(update={"int8_of": bundle.id}),
        self_test=run_self_test(run).model_copy(update={"slack": SELF_TEST_SLACK}),
    )


def _worthwhile_layers(graph: onnx.GraphProto, weights: dict[str, Floats]) -> list[onnx.NodeProto]:
    pooled: set[str] = set()  # squeeze-excite's tensors, of one pixel each
    layers = []
    for node in graph.node:
        inputs = [name for name in node.input if name not in weights]
        if node.op_type == "ReduceMean" or (inputs and pooled.issuperset(inputs)):
            pooled.update(node.output)
        elif node.op_type == "Conv" and len(inputs) == 1:
            shape = weights[node.input[1]].shape
            if shape[2:] == (1, 1) and min(shape[:2]) >= MIN_CHANNELS:
                layers.append(node)
    return layers


def _calibrate(bundle: Bundle, tensors: list[str], frames: Iterable[Pixels]) -> dict[str, Seen]:
    """Run the frames as a device would, with each tensor's extremes and mean as further outputs."""
    model = onnx.load(bundle.folder / MODEL_FILE)
    probes = {f"{tensor}/{reduction}": (tensor, reduction) for tensor in tensors for reduction in REDUCTIONS}
    for probe, (tensor, reduction) in probes.items():
        model.graph.node.append(helper.make_node(reduction, [tensor], [probe], axes=[0, 2, 3], keepdims=0))
        model.graph.output.append(helper.make_tensor_value_info(probe, onnx.TensorProto.FLOAT, [None]))
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=[CPU])
    readings: dict[tuple[str, str], list[Floats]] = defaultdict(list)

    def run(image: Pixels) -> Outputs:
        boxes, scores, *values = session.run(["boxes", "scores", *probes], {"image": image[None]})
        for key, value in zip(probes.values(), values, strict=True):
            readings[key].append(value)
        return boxes[0], scores[0]

    for pixels in frames:
        find_candidates(run, pixels, bundle.manifest.classes, bundle.manifest.preprocessing)
    return {
        tensor: Seen(
            low=np.min(readings[tensor, "ReduceMin"], axis=0),
            high=np.max(readings[tensor, "ReduceMax"], axis=0),
            mean=np.mean(readings[tensor, "ReduceMean"], axis=0),
        )
        for tensor in tensors
    }


def _integer_layer(
    layer: onnx.NodeProto, weights: dict[str, Floats], seen: Seen, graph: onnx.GraphProto
) -> list[onnx.NodeProto]:
    """The same convolution on integers. Each input channel gets its own range, which its weights make up for."""
    name = layer.output[0]
    kernel = weights[layer.input[1]][:, :, 0, 0].astype(np.float64)
    bias = weights[layer.input[2]] if len(layer.input) > 2 else 0.0

    # A channel that was quiet in calibration may not stay so: each range is widened halfway to the widest.
    spans = np.maximum(seen.high - seen.low, 1e-6)
    widened = np.sqrt(spans * spans.max())
    step, low = widened / INPUT_LEVELS, seen.low - (widened - spans) / 2
    kernel_step = np.maximum(np.abs(kernel * step).max(axis=1), 1e-12) / WEIGHT_LEVELS
    levels = np.round(kernel * step / kernel_step[:, None])
    # The bias keeps the output at the mean input exact, so the weights' rounding errors do not add up.
    bias = bias + kernel @ seen.mean - kernel_step * (levels @ ((seen.mean - low) / step))

    def constant(part: str, value: ArrayLike, dtype: type = np.float32) -> str:
        graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), f"{name}/{part}"))
        return f"{name}/{part}"

    nodes: list[onnx.NodeProto] = []

    def apply(operator: str, *inputs: str, **attributes: int) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"{name}/{len(nodes)}"], **attributes))  # type: ignore[arg-type]
        return str(nodes[-1].output[0])

    unit = constant("one", 1), constant("zero", 0, np.uint8)
    scaled = apply("Mul", layer.input[0], constant("scale", 1 / step[:, None, None]))
    shifted = apply("Add", scaled, constant("shift", (-low / step)[:, None, None]))
    rounded = apply("DequantizeLinear", apply("QuantizeLinear", shifted, *unit), *unit)
    integers = constant("levels", levels[:, :, None, None], np.int8)
    zeros = constant("zeros", np.zeros(len(levels)), np.int8)
    restored = apply("DequantizeLinear", integers, constant("steps", kernel_step), zeros, axis=0)
    convolution = helper.make_node("Conv", [rounded, restored, constant("bias", bias)], [name])
    convolution.attribute.extend(layer.attribute)
    return [*nodes, convolution]
