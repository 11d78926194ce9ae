"""Choosing thresholds from a sweep's grid."""

import math
from dataclasses import dataclass, field

import numpy as np

from pipeline.core.detections import HEAD, Floats
from pipeline.core.settings.params import Params
from pipeline.evaluation.matching import Flags
from pipeline.evaluation.sweep import CONFIDENCES, Grid
from pipeline.inference.bundle import Thresholds

DEFAULT_IOU = 0.5
PAPER_CONFIDENCES = (0.30, 0.50)
PAPER_TIE = 0.001
"""The paper gives its scores to a tenth of a point."""


@dataclass(frozen=True)
class Choice:
    """One NMS variant of a grid, and a confidence for each class."""

    grid: Grid
    column: int
    rows: dict[str, int]
    reason: str
    provisional: bool = False
    plants: dict[str, dict[str, int]] = field(default_factory=dict)
    """The rows that a plant has of its own."""

    @property
    def thresholds(self) -> Thresholds:
        """What a bundle stores."""
        kind, iou = self.grid.variants[self.column]
        plants = {plant: _confidences(rows) for plant, rows in self.plants.items()}
        return Thresholds(
            confidence=_confidences(self.rows), iou=iou, nms=kind, provisional=self.provisional, plants=plants
        )

    @property
    def figures(self) -> dict[str, float]:
        """Flat numbers at the common thresholds; only `ap50` counts boxes down to the lowest confidence."""
        grid, head = self.grid, (self.rows[HEAD], self.column)
        figures = {
            "frames": grid.frames,
            "ap50": grid.mean("ap50")[0, self.column],
            "false_alarms_per_frame": grid.classes[HEAD].false_alarms_per_frame[head],
            "false_alarms_bound": grid.false_alarm_bound[head],
        }
        for label, row in self.rows.items():
            one = grid.classes[label]
            figures[f"{label}_boxes"] = one.boxes
            figures[f"{label}_ap50"] = one.ap50[0, self.column]
            figures[f"{label}_recall"] = one.recall[row, self.column]
            figures[f"{label}_precision"] = one.precision[row, self.column]
        return {name: round(float(value), 6) for name, value in figures.items() if math.isfinite(value)}


def choose(grid: Grid, params: Params) -> Choice:
    """Apply `params.sweep.rule`; with too little data, give the defaults and mark them provisional."""
    settings, budget = params.sweep, params.budgets.false_alarms_per_frame
    defaults = dict.fromkeys(grid.classes, int(np.abs(CONFIDENCES - settings.default_confidence).argmin()))
    heads, shortage = grid.classes[HEAD].boxes, None
    if heads < settings.min_boxes:
        shortage = f"choosing takes {settings.min_boxes} bare heads, and there are {heads}"
    elif settings.rule == "budget" and not grid.ordinary_frames:
        shortage = "drills cannot show how often false alarms happen, and there is no other frame"
    elif settings.rule == "budget" and grid.least_bound > budget:
        known = grid.ordinary_frames
        frames = math.ceil(known * grid.least_bound / budget)
        shortage = f"a budget of {budget:g} false alarms a frame takes about {frames} frames, and there are {known}"
    if shortage:
        column = int(_distance_from_default(grid).argmin())
        return Choice(grid, column, defaults, f"Provisional defaults: {shortage}.", provisional=True)
    return _paper_rule(grid) if settings.rule == "paper" else choose_in_budget(grid, params, defaults)


def choose_in_budget(grid: Grid, params: Params, defaults: dict[str, int], column: int | None = None) -> Choice:
    """The budget rule, in any NMS variant or a given one. A class with few boxes keeps its row in `defaults`."""
    # The bound, not the estimate, must fit: a choice that spent the whole budget here would break it on half of all
    # test sets, and the gate holds it to the same budget.
    budget, head = params.budgets.false_alarms_per_frame, grid.classes[HEAD]
    others = {
        label: one.f1 for label, one in grid.classes.items() if label != HEAD and one.boxes >= params.sweep.min_boxes
    }
    excess = np.maximum(grid.false_alarm_bound - budget, 0)
    others_f1 = sum((f1.max(axis=0) for f1 in others.values()), np.zeros(len(grid.variants)))
    criteria = [-excess, head.recall, -head.false_alarms_per_frame, others_f1, -_distance_from_default(grid)]
    if column is not None:
        criteria.insert(0, np.broadcast_to(np.eye(len(grid.variants))[column], excess.shape))
    best = _best(*criteria)
    column = int(best.any(axis=0).argmax())
    rows = defaults | {HEAD: _middle(best[:, column])}
    rows |= {label: _middle(_best(f1[:, column])) for label, f1 in others.items() if f1.any()}
    reason = f"The highest head recall with at most {budget:g} false alarms a frame, {params.sweep.certainty:.0%} sure."
    if excess.min() > 0:
        reason = f"No threshold is sure to keep within {budget:g} false alarms a frame; these come closest."
    return Choice(grid, column, rows, reason)


def _paper_rule(grid: Grid) -> Choice:
    lowest, highest = PAPER_CONFIDENCES
    confidences = CONFIDENCES[:, None]
    f1 = np.where((confidences >= lowest) & (confidences <= highest), grid.mean("f1"), -1)
    tied = (f1 >= f1.max() - PAPER_TIE).astype(np.float64)
    row, column = np.argwhere(_best(tied, -confidences, f1, -_distance_from_default(grid)))[0].tolist()
    reason = f"The lowest confidence from {lowest:.2f} to {highest:.2f} among the cells with the best mean F1."
    return Choice(grid, column, dict.fromkeys(grid.classes, row), reason)


def _confidences(rows: dict[str, int]) -> dict[str, float]:
    return {label: float(CONFIDENCES[row]) for label, row in rows.items()}


def _best(*criteria: Floats) -> Flags:
    """The cells that are highest by the first criterion, with ties going to the next."""
    best = np.ones(criteria[0].shape, dtype=bool)
    for criterion in criteria:
        values = np.where(best, criterion, -np.inf)
        best = values >= values.max() - 1e-9
    return best


def _middle(tied: Flags) -> int:
    """Of equally good confidences the middle one, which leaves room on both sides for frames not yet seen."""
    rows = np.flatnonzero(tied)
    return int(rows[(len(rows) - 1) // 2])


def _distance_from_default(grid: Grid) -> Floats:
    return np.array([abs(iou - DEFAULT_IOU) for _, iou in grid.variants])
