"""Bounds that take the group, not the frame, as the unit of evidence: frames of one hour resemble each other."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv, stdtrit

from pipeline.core.detections import Floats
from pipeline.evaluation.matching import Integers


@dataclass(frozen=True)
class Change:
    """A figure of two models, measured on the same groups."""

    before: float
    after: float
    groups: int
    variance: float
    """Of `after - before`, as observed."""
    pseudo: float
    """What one more disagreement would move it by. Without this, models that agree on a few heads look proven."""

    def bounds(self, risk: float) -> tuple[float, float]:
        """Student's one-sided bounds of `after - before`, each wrong with chance `risk`. One group bounds nothing."""
        if self.groups < 2:
            return -math.inf, math.inf
        reach = float(stdtrit(self.groups - 1, 1 - risk)) * math.sqrt(self.variance + self.pseudo**2)
        return self.after - self.before - reach, self.after - self.before + reach

    def growth_to_rule_out(self, loss: float, risk: float, min_groups: int) -> float | None:
        """How many times this evidence would rule out a loss; None if the loss observed is already as large."""
        room = self.after - self.before + loss
        if room <= 0:
            return None
        allowed = (room / float(stdtrit(max(self.groups, min_groups) - 1, 1 - risk))) ** 2
        # Solves variance / growth + (pseudo / growth)² = allowed.
        growth = (self.variance + math.sqrt(self.variance**2 + 4 * allowed * self.pseudo**2)) / (2 * allowed)
        return max(growth, min_groups / self.groups)


def paired_change(before: Floats, after: Floats, weights: Floats, groups: Integers) -> Change:
    """The change in a weighted mean over N > 0 units, such as heads found or false alarms on a frame.

    The variance is the closed form of what resampling whole groups gives, so it needs no seed.
    """
    shares = weights / weights.sum()
    moves = shares * (after - before)
    residuals = moves - shares * moves.sum()
    count = int(np.count_nonzero(np.bincount(groups)))
    between = (np.bincount(groups, residuals) ** 2).sum() * count / max(1, count - 1)
    # Where a whole group changes at once, as when one worker is in all its frames, so might the next disagreement.
    by_group = np.abs(np.bincount(groups, moves))
    typical = by_group @ by_group / by_group.sum() if by_group.any() else 0.0
    return Change(
        before=float(np.average(before, weights=weights)),
        after=float(np.average(after, weights=weights)),
        groups=count,
        # A few groups can agree by luck; they are never better evidence than independent units.
        variance=float(max(between, residuals @ residuals)),
        pseudo=float(max(typical, shares @ shares)),
    )


def count_bound(count: Floats, variance: Floats, weight: float, certainty: float) -> Floats:
    """The upper bound of a weighted count of rare events, one of which typically weighs `weight`.

    It is a gamma bound with one event added, which for independent, equal events is the exact Poisson bound.
    """
    mean, spread = count + weight, variance + weight**2
    bound: Floats = gammaincinv(mean**2 / spread, certainty) * spread / mean
    return bound
