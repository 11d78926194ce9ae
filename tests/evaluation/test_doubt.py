import numpy as np
import pytest

from pipeline.core.detections import HEAD, HELMET, Detections
from pipeline.core.samples import Sample
from pipeline.evaluation.doubt import sure_scores
from pipeline.inference.bundle import Thresholds

BOX = [0, 0, 20, 20]


def choose(*readings, helmets=(0.55,)):
    """Each reading is (the truth, what it was called, one score a frame)."""
    samples, candidates = [], []
    for truth, called, scores in (*readings, (HELMET, HELMET, helmets)):
        for score in scores:
            known = Detections.of([BOX], [truth])
            samples.append(Sample(frame="", width=99, height=99, truth=known, covers=(), split="val", group=""))
            candidates.append(Detections.of([BOX], [called], [score]))
    return sure_scores(samples, candidates, Thresholds(confidence={HEAD: 0.4, HELMET: 0.45}))


def test_most_false_alarms_are_doubted_and_hardly_any_bare_head_passes_for_a_sure_helmet():
    sure = choose(
        (HEAD, HEAD, [0.9] * 196), (HEAD, HELMET, [0.5, 0.6, 0.7, 0.95]), (HELMET, HEAD, np.linspace(0.5, 0.68, 10))
    )
    assert sure == pytest.approx({HEAD: 0.661, HELMET: 0.601})


def test_half_of_the_bare_heads_stay_confident_however_high_the_mistakes_score():
    assert choose((HEAD, HEAD, np.linspace(0.5, 0.9, 101)), (HELMET, HEAD, [0.99] * 20))[HEAD] == pytest.approx(0.7)


def test_a_model_without_mistakes_doubts_nothing_and_still_trusts_only_its_better_helmets():
    assert choose((HEAD, HEAD, [0.9] * 100), helmets=[0.5, 0.8, 0.9]) == {HEAD: 0.4, HELMET: 0.8}


@pytest.mark.parametrize("scores", [[], [0.9] * 99, [0.1] * 100])
def test_too_few_bare_heads_or_none_found_give_no_scores(scores):
    assert choose((HEAD, HEAD, scores)) == {}


def test_a_val_without_helmets_gives_no_scores():
    assert choose((HEAD, HEAD, [0.9] * 100), helmets=[]) == {}
