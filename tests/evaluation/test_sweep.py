import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2

from pipeline.core.detections import HEAD, HELMET, Detections
from pipeline.core.settings.params import Params
from pipeline.evaluation.choice import choose
from pipeline.evaluation.plants import sweep_and_choose
from pipeline.evaluation.sweep import CONFIDENCES, sweep
from pipeline.inference.nms import suppress
from tests.support.coco import CLASSES, crowded_scenes, reference_ap, sample

BOX, BESIDE, ELSEWHERE = [0, 0, 20, 20], [50, 0, 70, 20], [100, 100, 120, 120]
BOTH = Detections.of([BOX, BESIDE], [HEAD, HELMET])


def grid_of(samples, candidates):
    return sweep(samples, candidates, CLASSES, ("plain", "diou"), 0.95)


def overlapping_scores(frames, seed):
    """Each frame has a head, a helmet and a false head, whose scores overlap the true one's."""
    random = np.random.default_rng(seed)
    scores = np.column_stack([random.beta(4, 2, frames), np.full(frames, 0.2), random.beta(2, 5, frames)])
    found = [Detections.of([BOX, BESIDE, ELSEWHERE], [HEAD, HELMET, HEAD], row) for row in scores]
    return [sample(BOTH, number) for number in range(frames)], found


@given(crowded_scenes(), st.lists(st.tuples(st.integers(0, 98), st.integers(0, 81)), min_size=3, max_size=3))
def test_cells_equal_brute_force_nms_and_pycocotools(scenes, cells):
    samples, candidates = scenes
    grid = grid_of(samples, candidates)
    for row, column in [(0, 20), *cells]:
        kind, iou = grid.variants[column]
        kept = [suppress(found[found.scores >= CONFIDENCES[row]], iou, kind) for found in candidates]
        assert grid.mean("ap50")[row, column] == pytest.approx(reference_ap(samples, kept)[0], abs=1e-9)


def test_the_bound_is_poissons_for_scattered_false_alarms_and_wider_for_a_burst():
    found = [Detections.of([ELSEWHERE], [HEAD], [0.5])] * 6 + [Detections.of()] * 194
    scattered = grid_of([sample(BOTH, number, group=str(number % 20)) for number in range(200)], found)
    burst = grid_of([sample(BOTH, number, group=str(number // 10)) for number in range(200)], found)
    assert scattered.false_alarm_bound[0, 0] == pytest.approx(chi2.ppf(0.95, 14) / 2 / 200)
    assert burst.false_alarm_bound[0, 0] > 1.5 * scattered.false_alarm_bound[0, 0]
    assert burst.false_alarm_bound[-1, 0] == pytest.approx(burst.least_bound)


def test_the_chosen_confidence_keeps_the_budget_on_new_frames():
    false_scores = np.random.default_rng(0).beta(2, 5, 100_000)
    choices = [choose(sweep(*overlapping_scores(150, seed), CLASSES, ["plain"], 0.95), Params()) for seed in range(20)]
    rates = np.array([(false_scores >= one.thresholds.confidence[HEAD]).mean() for one in choices])
    assert (rates > 0.05).sum() <= 2
    assert rates.mean() > 0.01, "the budget is there to be used"


def test_each_class_gets_its_own_confidence_and_a_larger_budget_buys_recall():
    grid = grid_of(*overlapping_scores(200, 0))
    strict, loose = (choose(grid, Params(budgets={"false_alarms_per_frame": limit})) for limit in (0.05, 0.5))
    assert strict.thresholds.confidence[HELMET] <= 0.2 < strict.thresholds.confidence[HEAD]
    assert (strict.thresholds.nms, strict.thresholds.iou, strict.provisional) == ("plain", 0.5, False)
    assert loose.figures["head_recall"] > strict.figures["head_recall"]


def test_the_papers_rule_takes_the_lowest_of_the_best_confidences():
    found = Detections.of([BOX, BESIDE, ELSEWHERE], [HEAD, HELMET, HEAD], [0.9, 0.9, 0.375])
    grid = grid_of([sample(BOTH, number) for number in range(30)], [found] * 30)
    assert choose(grid, Params(sweep={"rule": "paper"})).thresholds.confidence == {HELMET: 0.38, HEAD: 0.38}


@pytest.mark.parametrize(("frames", "cause"), [(0, "20 bare heads"), (5, "20 bare heads"), (40, "about 60 frames")])
def test_too_little_data_gives_provisional_defaults(frames, cause):
    choice = choose(grid_of(*overlapping_scores(frames, 0)), Params())
    assert choice.thresholds.provisional
    assert (choice.thresholds.confidence, choice.thresholds.iou) == ({HELMET: 0.4, HEAD: 0.4}, 0.5)
    assert cause in choice.reason


def test_a_budget_that_no_threshold_keeps_is_named():
    found = Detections.of([BOX, ELSEWHERE], [HEAD, HEAD])
    choice = choose(grid_of([sample(BOTH, number) for number in range(100)], [found] * 100), Params())
    assert "No threshold" in choice.reason


def at_plant(plant, frames, head, false_head, false_every=1, **fields):
    """Heads that score `head` and 0.9 in turn, and now and then a false one."""
    samples = [sample(BOTH, f"{plant}-{number}", plant=plant, **fields) for number in range(frames)]
    found = [
        Detections.of([BOX, ELSEWHERE], [HEAD, HEAD], [head if n % 2 else 0.9, 0 if n % false_every else false_head])
        for n in range(frames)
    ]
    return samples, found


def chosen_at(*plants):
    samples, found = ([row for plant in plants for row in plant[part]] for part in (0, 1))
    return sweep_and_choose(samples, found, Params()).thresholds


def test_a_quiet_plant_does_not_pay_for_a_noisy_one():
    thresholds = chosen_at(at_plant("quiet", 100, 0.3, 0.1), at_plant("noisy", 100, 0.8, 0.6))
    assert 0.1 < thresholds.at("quiet").confidence[HEAD] <= 0.3
    assert 0.6 < thresholds.at("noisy").confidence[HEAD] == thresholds.at("new").confidence[HEAD] <= 0.8


def test_a_noisy_plant_cannot_hide_in_the_average():
    thresholds = chosen_at(at_plant("quiet", 400, 0.3, 0.1), at_plant("noisy", 80, 0.8, 0.6, false_every=8))
    assert thresholds.confidence[HEAD] <= 0.3
    assert list(thresholds.plants) == ["noisy"]
    assert thresholds.at("noisy").confidence[HEAD] > 0.6


def test_plants_that_are_alike_or_small_share_the_common_thresholds():
    alike = [at_plant(name, 100, 0.3, 0.5, false_every=50) for name in "abc"]
    thresholds = chosen_at(*alike, at_plant("small", 30, 0.05, 0.01), at_plant("d", 100, 0.3, 0.2))
    assert thresholds.plants == {}
    assert thresholds.confidence[HEAD] <= 0.3


def test_plants_do_not_spend_the_same_budget_twice():
    large, small = at_plant("large", 300, 0.3, 0.4, false_every=40), at_plant("small", 4, 0.9, 0.95)
    assert chosen_at(large, small).plants == {}


def test_drills_give_the_sweep_heads_but_no_rate_of_false_alarms():
    drill, found = at_plant("north", 100, 0.3, 0.6, drill=True)
    empty = [sample(Detections.of(), number, plant="north") for number in range(100)]
    assert "drills cannot show" in sweep_and_choose(drill, found, Params()).reason
    figures = sweep_and_choose(drill + empty, found + [Detections.of()] * 100, Params()).figures
    assert (figures["head_recall"], figures["false_alarms_per_frame"]) == (1, 0)
