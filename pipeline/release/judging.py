"""Whether a candidate behaves on live frames as the gate predicted.

A plant is busier or emptier than the test set by the hour, so the yardstick is the champion on the same frames, scaled
by the change that the gate measured. Evidence is counted in people, since the frames of one person repeat each other.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pipeline.core.messages import Comparison, Tally
from pipeline.core.settings.rollout import Rollout
from pipeline.evaluation.verdict import Verdict

PROOF = 1e-4
"""The chance under which a gap is no luck. It is small because every report of every device is another try."""
DOUBT = 0.05
MIN_ERRORS = 3
MIN_TIMED, TIMED_FOR_PROOF = 3, 15
CLEARLY_SLOWER = 1.2
LATENCY_SLACK_MS = 50
"""A smaller delay matters to nobody, and on a fast model is mostly noise."""


@dataclass(frozen=True)
class Finding:
    """A `breach` rolls the release back. A `doubt` holds its stage until there is more evidence."""

    level: Literal["breach", "doubt"]
    text: str


@dataclass(frozen=True)
class Pooled:
    """The counts of several devices."""

    frames: int
    candidate: Tally
    champion: Tally

    @classmethod
    def of(cls, comparisons: Sequence[Comparison]) -> "Pooled":
        """Add up."""

        def total(tallies: list[Tally]) -> Tally:
            keys = ("boxes", "heads", "people", "bare")
            return Tally.model_construct(None, **{key: sum(getattr(tally, key) for tally in tallies) for key in keys})

        return cls(
            sum(each.frames - each.errors for each in comparisons),
            total([each.candidate for each in comparisons]),
            total([each.champion for each in comparisons]),
        )


@dataclass(frozen=True)
class Judge:
    """A verdict that lacks a figure predicts no change in it."""

    verdict: Verdict
    settings: Rollout
    budget_ms: float | None = None
    """The time that the fleet allows for a frame."""

    def health(self, seen: Comparison) -> Iterator[Finding]:
        """Errors and latency on one device."""
        if seen.errors > self.settings.error_share * seen.frames:
            level: Literal["breach", "doubt"] = "breach" if seen.errors >= MIN_ERRORS else "doubt"
            yield Finding(level, f"it failed on {seen.errors} of {seen.frames} frames")
        new, old = seen.candidate.latency_ms, seen.champion.latency_ms
        timed = min(seen.candidate.timed, seen.champion.timed)
        if new is not None and old is not None and timed >= MIN_TIMED:
            predicted = old * max(1, self._change("latency_ms"))
            over_budget = self.budget_ms is not None and new > max(self.budget_ms, old * CLEARLY_SLOWER)
            if over_budget or new > max(predicted * self.settings.slowdown, predicted + LATENCY_SLACK_MS):
                level = "breach" if timed >= TIMED_FOR_PROOF else "doubt"
                yield Finding(level, f"it takes {new:.0f} ms a frame, and the champion {old:.0f} ms")

    def missed_people(self, seen: Pooled) -> Iterator[Finding]:
        """It sees too few people."""
        new, old = seen.candidate.people, seen.champion.people
        lowest = min(1, self._change("detections_per_frame")) / self.settings.tolerance
        yield from _weigh(_chance(new, old, lowest), f"it saw {new} people where the champion saw {old}")

    def missed_heads(self, seen: Pooled) -> Iterator[Finding]:
        """It would raise too few alarms. Those of the champion may all be false, so a drop in those is allowed for."""
        new, old = seen.candidate.bare, seen.champion.bare
        predicted = min(1, self._change("alarms_per_frame"), self._change("false_alarms_per_frame"))
        chance = _chance(new, old, predicted / self.settings.tolerance)
        yield from _weigh(chance, f"it saw {new} bare heads where the champion saw {old}")

    def extra_heads(self, seen: Pooled) -> Iterator[Finding]:
        """It would raise too many alarms. One box that never moves is a single person, and so only ever a doubt."""
        new, old = seen.candidate, seen.champion
        if self._too_many(new.heads, old.heads, seen.frames, "alarms_per_frame"):
            proven = _chance(old.bare, new.bare, 1 / self._highest("alarms_per_frame")) < PROOF
            text = f"it marked {new.heads} bare heads in {seen.frames} frames, and the champion {old.heads}"
            yield Finding("breach" if proven else "doubt", text)

    def extra_people(self, seen: Pooled) -> Iterator[Finding]:
        """It sees too many people. That may be a better model on a bad night, so it is only ever a doubt."""
        new, old = seen.candidate, seen.champion
        if self._too_many(new.boxes, old.boxes, seen.frames, "detections_per_frame"):
            yield Finding("doubt", f"it drew {new.boxes} boxes in {seen.frames} frames, and the champion {old.boxes}")

    def _too_many(self, new: int, old: int, frames: int, figure: str) -> bool:
        """Beyond the champion's count as scaled by the gate, and beyond the gate's own rate, and not by just a few."""
        by_rate = self.settings.tolerance * (getattr(self.verdict.after, figure) or 0) * frames
        return new > by_rate and _chance(old, new, 1 / self._highest(figure)) < DOUBT

    def _highest(self, figure: str) -> float:
        return max(1, self._change(figure)) * self.settings.tolerance

    def _change(self, figure: str) -> float:
        """The candidate's figure over the champion's. One more box on each side keeps a zero from deciding it."""
        before, after = getattr(self.verdict.before, figure), getattr(self.verdict.after, figure)
        if before is None or after is None:
            return 1
        one_box = 1 / max(self.verdict.frames, 1)
        return float((after + one_box) / (before + one_box))


def _chance(few: int, many: int, ratio: float) -> float:
    """The chance of `few` or fewer against `many`, if the first truly comes `ratio` times as often as the second."""
    # A binomial tail. SciPy has it, but loading that would take `status` a third longer.
    if not many:
        return 1.0
    total = few + many
    if few > total * ratio / (1 + ratio):  # sum the tail whose terms shrink
        return 1 - _chance(many - 1, few + 1, 1 / ratio)
    ways = math.lgamma(total + 1) - math.lgamma(few + 1) - math.lgamma(many + 1)
    chance = term = math.exp(ways + few * math.log(ratio) - total * math.log1p(ratio))
    while few and term > chance * 1e-15:
        term *= few / (total - few + 1) / ratio
        chance, few = chance + term, few - 1
    return chance


def _weigh(chance: float, text: str) -> Iterator[Finding]:
    if chance < DOUBT:
        yield Finding("breach" if chance < PROOF else "doubt", text)
