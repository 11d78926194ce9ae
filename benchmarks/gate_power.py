"""How often the gate passes simulated candidates, beside a z-test of the two overall recalls.

    python benchmarks/gate_power.py

Only `head` recall is simulated: false alarms and latency are taken as equal and within budget.
"""

from typing import Annotated

import numpy as np
import typer
from scipy.special import ndtri

from pipeline.cli.output import print_table, progress
from pipeline.core.detections import Floats
from pipeline.core.settings.params import Params
from pipeline.evaluation.evidence import Targets
from pipeline.evaluation.rule import decide
from pipeline.evaluation.slices import head_parts, judge_parts
from pipeline.evaluation.verdict import Figures

PLANTS = [f"plant {number}" for number in range(12)]
RECALL = 0.8
DISAGREEMENT = 0.1
HEAD_COUNTS = (60, 200, 600, 1200)
CASES = {
    "loses 3 points": [-0.03] * 12,
    "loses 15 at one plant, gains 5 elsewhere": [-0.15] + [0.05] * 11,
    "is as good": [0.0] * 12,
    "gains 5 points": [0.05] * 12,
}
Z_CRITICAL = ndtri(0.95)


def layout(heads: int, group_size: int) -> tuple[Targets, np.ndarray]:
    """Heads spread evenly over the plants, and the number of each one's plant."""
    index = np.arange(heads)
    plants = index % len(PLANTS)
    groups = index // len(PLANTS) // group_size * len(PLANTS) + plants
    return Targets(np.ones(heads), groups, np.array(PLANTS)[plants], np.full(heads, ""), np.full(heads, 1e4)), plants


def simulate(changes: Floats, groups: np.ndarray, copying: float, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Which heads each model finds. With chance `copying`, a head fares as a draw that its whole group shares."""
    disagreement = np.maximum(DISAGREEMENT, np.abs(changes))
    lost, gained = (disagreement - changes) / 2, (disagreement + changes) / 2
    own, shared = random.random(len(groups)), random.random(groups.max() + 1)[groups]
    draws = np.where(random.random(len(groups)) < copying, shared, own)
    return (draws < RECALL).astype(float), ((draws >= lost) & (draws < RECALL + gained)).astype(float)


def gate_passes(heads: Targets, before: Floats, after: Floats, params: Params) -> bool:
    """The product's own slices and rule."""
    slices = judge_parts(head_parts(heads, before, after, PLANTS, params.gate.small_head), params.gate)
    return decide(slices, Figures(), Figures(), [], params.budgets)[0] == "pass"


def z_test_passes(before: Floats, after: Floats) -> bool:
    """One-sided at 5%, with the two recalls taken as independent."""
    pooled = (before.mean() + after.mean()) / 2
    return bool(after.mean() - before.mean() > Z_CRITICAL * np.sqrt(2 * pooled * (1 - pooled) / len(before)))


def main(
    trials: int = 1000,
    group_size: Annotated[int, typer.Option(help="Heads in a group.")] = 4,
    copying: Annotated[float, typer.Option(help="The chance that a head shares its group's fate.")] = 0.0,
) -> None:
    """Print the share of trials that each rule passes."""
    random, params, rows = np.random.default_rng(0), Params(), []
    with progress("Simulating") as advance:
        for name, changes in CASES.items():
            rows.append([name])
            for count in HEAD_COUNTS:
                heads, plants = layout(count, group_size)
                pairs = [simulate(np.array(changes)[plants], heads.groups, copying, random) for _ in range(trials)]
                gate = np.mean([gate_passes(heads, *pair, params) for pair in pairs])
                rows[-1].append(f"{gate:.1%} ({np.mean([z_test_passes(*pair) for pair in pairs]):.1%})")
            advance(len(rows), len(CASES))
    print_table(["Passed by the gate (z-test): a candidate that", *(f"{count} heads" for count in HEAD_COUNTS)], rows)


if __name__ == "__main__":
    typer.run(main)
