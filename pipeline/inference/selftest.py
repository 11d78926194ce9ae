"""A fixed input and its expected outputs, to tell whether a runtime computes what training did."""

import numpy as np

from pipeline.core.images import Pixels
from pipeline.inference.bundle import SelfTest
from pipeline.inference.frames import Network

PROBES = 16
BF16_SLACK = 5
"""bfloat16 keeps 8 bits of each value."""


def run_self_test(network: Network) -> SelfTest:
    """A network's outputs on the pattern."""
    boxes, scores = network(_pattern())
    probes = np.linspace(0, len(boxes) - 1, PROBES).astype(int)
    return SelfTest(
        boxes=boxes[probes].astype(float).round(3).tolist(), scores=scores[probes].astype(float).round(6).tolist()
    )


def passes_self_test(network: Network, expected: SelfTest) -> bool:
    """Whether the outputs agree up to the rounding that differs between processors."""
    actual, slack = run_self_test(network), expected.slack
    boxes_agree = np.allclose(actual.boxes, expected.boxes, rtol=0.01 * slack, atol=0.5 * slack)
    return boxes_agree and np.allclose(actual.scores, expected.scores, rtol=0.05 * slack, atol=1e-4)


def _pattern() -> Pixels:
    # Stored bundles were tested on exactly these pixels; integer arithmetic keeps them the same everywhere.
    y, x = np.mgrid[:128, :128]
    planes = [x + y, (x - 64) ** 2 // 16 + (y - 48) ** 2 // 16, (x // 16 + y // 32) * 23]
    return np.asarray(np.stack(planes, -1) % 256, dtype=np.uint8)
