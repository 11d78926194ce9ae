"""Who is still in a tournament. Each fleet ranks the entrants that are quick enough for it by their AP50 on val."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import BaseModel, Field

from pipeline.core.settings.runtime import RuntimeName


class Limit(NamedTuple):
    """What a fleet's devices ask of a model."""

    runtime: RuntimeName
    latency_ms: float


class Score(BaseModel):
    """An entrant after a share of its budget."""

    share: float
    steps: int
    ap50: float
    ap: float
    latency_ms: dict[RuntimeName, float]


class Standings(BaseModel):
    """All that a killed tournament needs to go on."""

    contenders: dict[str, list[str]]
    """By fleet, the best first."""
    share: float = 0
    """Of the budget, as of the last round."""
    scores: dict[str, list[Score]] = Field(default_factory=dict)
    failures: dict[str, str] = Field(default_factory=dict)

    @property
    def alive(self) -> list[str]:
        """The entrants that some fleet still wants."""
        return list(dict.fromkeys(name for names in self.contenders.values() for name in names))

    def close_round(self, share: float, scores: Mapping[str, Score], limits: Mapping[str, Limit]) -> None:
        """Each fleet drops those that failed or are too slow, and keeps the better half; at the end, the best."""
        self.share = share
        for name, score in scores.items():
            self.scores.setdefault(name, []).append(score)
        for fleet, (runtime, budget) in limits.items():
            scored = [(scores[name], name) for name in self.contenders[fleet] if name in scores]
            ranked = sorted((-score.ap50, score.latency_ms[runtime], name) for score, name in scored)
            quick = [name for _, latency, name in ranked if latency <= budget]
            self.contenders[fleet] = quick[: 1 if share == 1 else math.ceil(len(quick) / 2)]

    def outcome(self, name: str, limits: Mapping[str, Limit]) -> str:
        """How an entrant stands, in words."""
        if name in self.failures:
            return f"failed: {self.failures[name]}"
        if fleets := [fleet for fleet, names in self.contenders.items() if name in names]:
            return f"won {', '.join(fleets)}" if self.share == 1 else "running"
        last = self.scores[name][-1]
        if all(last.latency_ms[runtime] > budget for runtime, budget in limits.values()):
            return "too slow for every fleet"
        return "lost" if last.share == 1 else f"dropped at {last.share:.0%} of its budget"
