"""The ways besides recall in which a candidate can be provably better."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import bdtrc

from pipeline.core.detections import Floats
from pipeline.core.samples import Sample
from pipeline.evaluation.evidence import Run
from pipeline.evaluation.intervals import Change
from pipeline.evaluation.matching import MATCH_IOU, Tally, group_numbers, tally
from pipeline.evaluation.metrics import EVERY_SCORE, precision_areas

RESAMPLES = 200


def ap50_change(samples: Sequence[Sample], before: Run, after: Run, classes: Sequence[str]) -> Change | None:
    """AP50 of both, with its variance from a seeded bootstrap of whole groups. None without a true box."""
    needed = np.array([MATCH_IOU])
    old, new = ([tally(samples, run.scored, label, needed) for label in classes] for run in (before, after))
    present = [one for one in old if one.targets @ one.weights]
    if not present:
        return None
    groups = group_numbers(samples)
    count, random = int(groups.max()) + 1, np.random.default_rng(0)
    changes = []
    for _ in range(RESAMPLES):
        copies = np.bincount(random.integers(count, size=count), minlength=count)[groups].astype(np.float64)
        changes.append(_ap50(new, copies) - _ap50(old, copies))
    one_box = max((one.targets @ one.weights**2) / (one.targets @ one.weights) ** 2 for one in present) / len(present)
    once = np.ones(len(samples))
    return Change(_ap50(old, once), _ap50(new, once), count, float(np.var(changes, ddof=1)), float(one_box))


def is_faster(before: Run, after: Run, margin: float, risk: float) -> bool:
    """Whether most frames take less time by the margin: a sign test, which a few stalls cannot sway."""
    if not before.seconds or not after.seconds:
        return False
    wins = np.count_nonzero(np.array(after.seconds) < np.array(before.seconds) * (1 - margin))
    return bool(wins and bdtrc(wins - 1, len(after.seconds), 0.5) < risk)


def _ap50(tallies: Sequence[Tally], copies: Floats) -> float:
    resampled = [replace(one, weights=one.weights * copies) for one in tallies]
    areas = [precision_areas(one, EVERY_SCORE)[0, 0] for one in resampled if one.targets @ one.weights]
    return float(np.mean(areas)) if areas else 0.0
