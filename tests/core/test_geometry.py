from datetime import UTC, datetime, timedelta, timezone

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.detections import Detections, box_iou
from pipeline.core.splits import hour_group, split_of

corner, side = st.integers(0, 30), st.integers(1, 20)
box = st.builds(lambda x, y, width, height: [x, y, x + width, y + height], corner, corner, side, side)


@given(box, box)
def test_iou_equals_a_count_of_pixels(first, second):
    masks = np.zeros((2, 50, 50), dtype=bool)
    for mask, (left, top, right, bottom) in zip(masks, (first, second), strict=True):
        mask[top:bottom, left:right] = True
    iou = box_iou(Detections.of([first]).boxes, Detections.of([second]).boxes)
    assert np.isclose(iou.item(), masks.all(0).sum() / masks.any(0).sum())


@given(st.lists(st.tuples(box, st.sampled_from(["head", "helmet"]))))
def test_rows_round_trip(boxes):
    rows = [{"label": label, "score": 0.5, "box": corners} for corners, label in boxes]
    assert Detections.from_rows(rows).to_rows() == rows


def test_a_group_is_the_same_hour_in_any_time_zone():
    moment = datetime(2024, 3, 1, 23, 59, tzinfo=UTC)
    local = moment.astimezone(timezone(timedelta(hours=5, minutes=30)))
    assert hour_group("north", "gate", local) == hour_group("north", "gate", moment) == "north/gate/2024-03-01T23"


def test_splits_never_change():
    assert "".join(split_of(f"group-{number}")[1] for number in range(24)) == "rrraarrrrarrrrrerrrrrraa"


def test_splits_have_their_stated_shares():
    splits = [split_of(str(number)) for number in range(10_000)]
    assert np.allclose([splits.count(name) for name in ("train", "val", "test")], [7000, 1500, 1500], atol=120)
