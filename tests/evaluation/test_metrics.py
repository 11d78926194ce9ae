from dataclasses import replace

import pytest
from hypothesis import given

from pipeline.core.detections import HEAD, HELMET, UNSURE, Detections
from pipeline.evaluation.metrics import average_precision
from tests.support.coco import CLASSES, crowded_scenes, reference_ap, sample

BOX, ELSEWHERE = [0, 0, 20, 20], [100, 100, 120, 120]
ONE_HEAD = Detections.of([BOX], [HEAD])


@given(crowded_scenes())
def test_equals_pycocotools(scenes):
    result = average_precision(*scenes, CLASSES)
    assert (result.ap50, result.ap) == pytest.approx(reference_ap(*scenes), abs=1e-9)


def test_no_detections_and_no_frames_score_zero():
    assert average_precision([sample(ONE_HEAD)], [Detections.of()], CLASSES).ap50 == 0
    assert average_precision([], [], CLASSES).classes == {}


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (sample(Detections.of()), 0.5),
        (sample(Detections.of(), covers=(HELMET,)), 1),
        (sample(Detections.of([[90, 90, 200, 200]], [UNSURE])), 1),
        (sample(Detections.of(), probability=0.25), 0.2),
    ],
    ids=["empty", "heads not looked for", "unsure", "empty and standing for four"],
)
def test_a_stray_box_on_another_frame(other, expected):
    found = [replace(ONE_HEAD, scores=ONE_HEAD.scores / 2), Detections.of([ELSEWHERE], [HEAD])]
    assert average_precision([sample(ONE_HEAD), other], found, CLASSES).classes[HEAD].ap50 == pytest.approx(expected)


def test_a_perfect_model_scores_one_under_any_weights():
    samples = [sample(ONE_HEAD, probability=1 / (3.3 + number)) for number in range(50)]
    assert average_precision(samples, [ONE_HEAD] * 50, CLASSES).ap == pytest.approx(1)
