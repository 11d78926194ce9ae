"""A tiny real matcher that goes by the colour of the clothes, and dressed workers for `colour_bundle` to find."""

import onnx.helper
import onnx.parser

from pipeline.core.detections import HEAD, HELMET
from pipeline.inference.bundle import MATCHER_FILE
from pipeline.inference.matcher import LIMITS_KEY, Limits
from tests.support.bundles import CELL, colour_bundle, scene

# Red and green are equal, so the detector sees no head in them. TEAL is like BLUE, but not enough for a match.
BLUE, TEAL, YELLOW, WHITE = (10, 10, 250), (60, 60, 250), (240, 240, 10), (250, 250, 250)
NETWORK = """
<ir_version: 8, opset_import: ["" : 17]>
clothes (uint8[1, T, 96, 32, 3] clips) => (float[1, 3] image, float[1, 3] video)
<float grey = {110}, int64[2] start = {24, 8}, int64[2] end = {48, 24}, int64[2] axes = {2, 3}>
{
    real = Cast<to = 1>(clips)
    chest = Slice(real, start, end, axes)
    colour = ReduceMean<axes = [1, 2, 3], keepdims = 0>(chest)
    tint = Sub(colour, grey)
    image = LpNormalization(tint)
    video = Identity(image)
}
"""


def colour_matcher():
    model = onnx.parser.parse_model(NETWORK)
    onnx.helper.set_model_props(model, {LIMITS_KEY: Limits(match=0.98, lookalike=0.9).model_dump_json()})
    return model.SerializeToString()


def cascade_bundle(folder, matcher=None, sure=0.75):
    """`colour_bundle` with a matcher. It doubts scores under `sure`."""
    plain = colour_bundle(folder / "plain")
    thresholds = plain.manifest.thresholds.model_copy(update={"sure": {HEAD: sure, HELMET: sure} if sure else {}})
    doubting = plain.with_thresholds(thresholds, folder / "doubting")
    return doubting.with_extra(MATCHER_FILE, matcher or colour_matcher(), folder / "bundle")


def dressed(*workers, row=0):
    """A frame with up to three (label, score, colour of the clothes), side by side."""
    heads = [(label, 1 + 3 * place, row, score) for place, (label, score, _) in enumerate(workers)]
    pixels, _ = scene(*heads)
    for place, (_, _, colour) in enumerate(workers):
        pixels[(row + 1) * CELL :, 3 * place * CELL : 3 * (place + 1) * CELL] = colour
    return pixels
