"""Recall on each part of the test set, and whether it is proven, unproven or worse there."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from pipeline.core.detections import Floats
from pipeline.core.settings.evaluation import GateSettings
from pipeline.evaluation.evidence import Targets
from pipeline.evaluation.intervals import Change, paired_change
from pipeline.evaluation.matching import Flags
from pipeline.evaluation.verdict import Slice, SliceKind

WAYS_TO_GAIN = 4
"""Recall, false alarms, AP and speed each get a chance to look better by luck, so they share the risk."""


@dataclass(frozen=True)
class Part:
    """A slice before it is judged."""

    kind: SliceKind
    name: str
    heads: int
    change: Change | None

    @classmethod
    def of(
        cls, kind: SliceKind, name: str, targets: Targets, before: Floats, after: Floats, only: Flags | None = None
    ) -> Self:
        """Compare which targets two models found, on all of them or `only` some."""
        columns = before, after, targets.weights
        rows = np.arange(len(before)) if only is None else np.flatnonzero(only)
        found_before, found_after, weights = (column[rows] for column in columns)
        change = paired_change(found_before, found_after, weights, targets.groups[rows]) if len(rows) else None
        return cls(kind, name, len(rows), change)


def head_parts(heads: Targets, before: Floats, after: Floats, plants: Iterable[str], small: float) -> list[Part]:
    """All heads first. Each of `plants` is listed even with no head; other parts only if they split the heads."""
    parts = [Part.of("overall", "all heads", heads, before, after)]
    parts += [Part.of("plant", plant, heads, before, after, heads.plants == plant) for plant in sorted(plants)]
    optional: list[tuple[SliceKind, str, Flags]] = [
        ("source", "frames from no plant", heads.plants == ""),
        ("light", "day", heads.light == "day"),
        ("light", "night", heads.light == "night"),
        ("size", "small heads", heads.areas < small**2),
    ]
    return parts + [
        Part.of(kind, name, heads, before, after, only)
        for kind, name, only in optional
        if only.any() and not only.all()
    ]


def judge_parts(parts: Sequence[Part], settings: GateSettings) -> list[Slice]:
    """A pass needs every margin at once, so those bounds need no correction. Any one loss fails, so those do."""
    tests = sum(part.change is not None and part.change.groups > 1 for part in parts)
    return [_judge(part, settings, max(1, tests)) for part in parts]


def _judge(part: Part, settings: GateSettings, tests: int) -> Slice:
    whole = settings.overall_margin, settings.min_groups
    demands = {"overall": whole, "earlier": whole, "plant": (settings.plant_margin, settings.min_plant_groups)}
    margin, min_groups = demands.get(part.kind, (None, 0))
    change, risk = part.change, 1 - settings.certainty
    state: Literal["proven", "unproven", "worse", "watched"] = "watched" if margin is None else "unproven"
    if change is None:
        return Slice(kind=part.kind, name=part.name, heads=0, groups=0, margin=margin, state=state)

    (low, high), needed = change.bounds(risk), None
    # Another class's threshold trades recall for precision by design, so only a large loss there counts.
    tolerated = settings.class_margin if part.kind == "class" else 0
    if change.bounds(risk / tests)[1] < -tolerated:
        state = "worse"
    elif margin is not None and low > -margin and change.groups >= min_groups:
        state = "proven"
    elif margin is not None and (growth := change.growth_to_rule_out(margin, risk, min_groups)):
        needed = max(1, math.ceil(part.heads * (growth - 1)))
    return Slice(
        kind=part.kind,
        name=part.name,
        heads=part.heads,
        groups=change.groups,
        before=change.before,
        after=change.after,
        low=max(low, -1) if change.groups > 1 else None,
        high=min(high, 1) if change.groups > 1 else None,
        margin=margin,
        state=state,
        better=change.bounds(risk / WAYS_TO_GAIN)[0] > 0,
        heads_needed=needed,
    )
