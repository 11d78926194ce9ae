import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.cameras.scenes import Change
from pipeline.core.detections import HEAD, HELMET, Detections
from pipeline.inference.bundle import Thresholds
from pipeline.inference.hardness import disagreement, judge, unsteady_tracks
from pipeline.inference.tracking import Tracker

THRESHOLDS = Thresholds(confidence={HEAD: 0.5, HELMET: 0.5})
PERSON, ELSEWHERE = np.array([[5.0, 5, 40, 120]]), np.array([[200.0, 5, 240, 120]])


def hardness(*boxes, change=None):
    labels, scores = [box[0] for box in boxes], [box[1] for box in boxes]
    return judge(Detections.of([[10, 10, 30, 30]] * len(boxes), labels, scores), THRESHOLDS, change)


@pytest.mark.parametrize(
    ("boxes", "change", "words"),
    [
        ([(HELMET, 0.48)], None, "unsure of a helmet (score 0.48, threshold 0.50)"),
        ([(HELMET, 0.9), (HEAD, 0.85)], None, "cannot tell a bare head from a helmet"),
        ([(HEAD, 0.99)], None, "sees a bare head"),
        ([(HELMET, 0.99)], Change(regions=ELSEWHERE, arrivals=ELSEWHERE), "moved where the model sees nobody"),
        ([], Change(everything=True), "view is new"),
    ],
)
def test_each_signal_passes_the_default_floor_and_says_why(boxes, change, words):
    result = hardness(*boxes, change=change)
    assert result.score >= 0.15 and words in result.reason


def test_a_clear_helmet_on_a_moving_person_is_easy():
    assert hardness((HELMET, 0.95), change=Change(regions=PERSON, arrivals=PERSON)).score == 0


def test_legs_under_a_helmet_are_explained_but_a_faint_box_explains_nothing():
    legs = np.array([[10.0, 90, 30, 140]])
    assert hardness((HELMET, 0.95), change=Change(regions=legs, arrivals=legs)).score == 0
    assert "moved" in hardness((HELMET, 0.16), change=Change(regions=PERSON, arrivals=PERSON)).reason


def test_a_doubt_about_something_that_never_moves_is_not_offered_again():
    assert hardness((HEAD, 0.5), change=Change(regions=ELSEWHERE)).score == 0
    assert hardness((HEAD, 0.5), change=Change(regions=PERSON)).score > 0.8


@given(st.floats(0, 1))
def test_a_head_is_never_easier_than_a_helmet_of_the_same_score(score):
    assert 0 <= hardness((HELMET, score)).score <= hardness((HEAD, score)).score <= 1


def test_a_certain_bare_head_outranks_any_doubt_about_a_helmet():
    assert hardness((HEAD, 0.99)).score > hardness((HELMET, 0.5)).score


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ([HELMET, HEAD, HELMET], "flips between bare head and helmet"),
        ([HEAD, None, HEAD], "bare head flickers"),
        ([HEAD, HEAD, HEAD], None),
        ([None, HELMET, None], None),
    ],
)
def test_a_track_is_unsteady_if_it_changes_class_or_has_a_gap_but_not_if_it_comes_or_goes(labels, words):
    tracker = Tracker()
    for seconds, label in enumerate(labels):
        tracker.update(Detections.of([[10, 10, 30, 30]], [label]) if label else Detections.of(), seconds)
    signals = list(unsteady_tracks(tracker.tracks, range(3)))
    assert [words in signal.reason for signal in signals] == ([True] if words else [])


def test_two_models_disagree_on_a_box_that_only_one_reports():
    boxes = [[10, 10, 30, 30], [50, 10, 70, 30]]
    ours, theirs = Detections.of(boxes, [HELMET, HELMET]), Detections.of(boxes, [HELMET, HEAD], [0.6, 0.9])
    assert not list(disagreement(ours, ours, THRESHOLDS))
    verdict = judge(ours, THRESHOLDS, more=disagreement(ours, theirs, THRESHOLDS))
    assert "only the newer one sees a bare head" in verdict.reason and verdict.box.tolist() == boxes[1]
