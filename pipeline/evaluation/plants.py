"""Confidences of a plant's own, where val holds enough of its frames to choose them."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline.core.detections import HEAD, Detections
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.evaluation.choice import Choice, choose, choose_in_budget
from pipeline.evaluation.sweep import IOUS, Grid, sweep
from pipeline.inference.nms import apply_thresholds

Rows = dict[str, int]
"""For some classes, an index into `CONFIDENCES`."""


def sweep_and_choose(samples: Sequence[Sample], candidates: Sequence[Detections], params: Params) -> Choice:
    """Choose the common thresholds of `params.classes`, and under the budget rule each plant's confidences."""
    common = choose(sweep(samples, candidates, params.classes, params.sweep.nms, params.sweep.certainty), params)
    names = {sample.plant for sample in samples}
    if common.provisional or params.sweep.rule != "budget" or len(names) < 2:
        return common

    plants: dict[str, Rows] = {}
    for plant in sorted(name for name in names if name):
        frames = [number for number, sample in enumerate(samples) if sample.plant == plant]
        grid = _sweep_like(common, [samples[n] for n in frames], [candidates[n] for n in frames], params)
        plants[plant] = _own_rows(grid, common, params)

    # A quiet plant's unspent budget may already pay for a noisy one that has too few frames to be treated apart.
    lowered = [rows for rows in plants.values() if HEAD in rows and rows[HEAD] < common.rows[HEAD]]
    if lowered and not _keeps_budget(replace(common, plants=plants), samples, candidates, params):
        for rows in lowered:
            del rows[HEAD]
    return replace(common, plants={plant: rows for plant, rows in plants.items() if rows})


def _sweep_like(common: Choice, samples: Sequence[Sample], boxes: Sequence[Detections], params: Params) -> Grid:
    return sweep(samples, boxes, params.classes, [common.thresholds.nms], params.sweep.certainty)


def _own_rows(grid: Grid, common: Choice, params: Params) -> Rows:
    """The confidences that serve this plant better than the common ones, at the common NMS."""
    budget, column = params.budgets.false_alarms_per_frame, common.column % len(IOUS)
    chosen, own = choose_in_budget(grid, params, common.rows, column).rows, {}
    for label, one in grid.classes.items():
        if one.boxes < params.sweep.min_plant_boxes:
            continue
        new, old = (chosen[label], column), (common.rows[label], column)
        if label == HEAD:
            # Fewer frames give a looser bound. That alone must not cost a plant recall.
            worthwhile = one.recall[new] > one.recall[old] or one.false_alarms_per_frame[old] > budget
            better = worthwhile and grid.false_alarm_bound[new] <= budget
        else:
            better = one.f1[new] > one.f1[old]
        if better:
            own[label] = chosen[label]
    return own


def _keeps_budget(choice: Choice, samples: Sequence[Sample], candidates: Sequence[Detections], params: Params) -> bool:
    """Whether the budget still holds over all of val, with each frame at its plant's thresholds."""
    thresholds = choice.thresholds
    pairs = zip(samples, candidates, strict=True)
    reported = [apply_thresholds(found, thresholds.at(sample.plant)) for sample, found in pairs]
    bound = _sweep_like(choice, samples, reported, params).false_alarm_bound[0, choice.column % len(IOUS)]
    return bool(bound <= params.budgets.false_alarms_per_frame)
