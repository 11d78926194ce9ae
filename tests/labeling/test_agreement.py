import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.detections import UNSURE, Detections
from pipeline.labeling.agreement import agree, match, with_disputes
from pipeline.labeling.model_checks import contradictions

A, NEAR_A, B = [0, 0, 20, 20], [2, 0, 22, 20], [50, 50, 70, 70]


@st.composite
def labels(draw):
    rows = draw(st.lists(st.tuples(st.integers(0, 40), st.sampled_from(["head", "helmet", UNSURE])), max_size=6))
    return Detections.of([[left, 0, left + 20, 20] for left, _ in rows], [label for _, label in rows])


def pairs(found):
    return sorted(zip(found.labels.tolist(), found.boxes.tolist(), strict=True))


@given(labels(), labels())
def test_only_boxes_that_both_drew_keep_their_class(first, second):
    in_first, in_second = match(first, second)
    merged = with_disputes(first, [second])
    assert in_first.sum() == in_second.sum()
    assert pairs(merged[merged.labels != UNSURE]) == pairs(first[in_first & (first.labels != UNSURE)])
    assert agree(first, second) or UNSURE in merged.labels


@given(labels())
def test_the_order_of_drawing_is_no_disagreement(label):
    assert agree(label, label[::-1])
    assert pairs(with_disputes(label, [label[::-1]])) == pairs(label)


def test_one_box_cannot_vouch_for_two():
    assert not agree(Detections.of([A, NEAR_A], ["head", "head"]), Detections.of([A], ["head"]))


@pytest.mark.parametrize(
    ("label", "found", "disputed"),
    [
        ([("helmet", A)], [("helmet", NEAR_A, 0.9)], None),
        ([("helmet", A)], [], None),
        ([("helmet", A)], [("head", NEAR_A, 0.6)], None),
        ([("helmet", A)], [("head", NEAR_A, 0.9)], [(UNSURE, A)]),
        ([("helmet", A)], [("head", B, 0.9)], [("helmet", A), (UNSURE, B)]),
        ([], [("head", B, 0.9)], [(UNSURE, B)]),
        ([(UNSURE, [0, 0, 200, 200])], [("head", B, 0.9)], None),
        ([], [("vest", B, 0.9)], None),
    ],
)
def test_what_counts_as_a_contradiction(label, found, disputed):
    label = Detections.of([box for _, box in label], [name for name, _ in label])
    found = Detections.of([row[1] for row in found], [row[0] for row in found], [row[2] for row in found])
    result = contradictions(label, ["helmet", "head"], found, 0.7)
    assert (None if result is None else pairs(result)) == disputed
