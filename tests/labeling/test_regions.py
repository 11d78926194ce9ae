import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.detections import Detections
from pipeline.labeling.outcomes import read_outcome
from pipeline.labeling.regions import from_regions, to_regions
from pipeline.store.tables.frames import Frame

shares = st.floats(0, 1)


def rectangle(**value):
    box = {"x": 20, "y": 20, "width": 30, "height": 20, "rectanglelabels": ["head"]}
    return {"type": "rectanglelabels", "value": box | value}


@given(st.integers(1, 8000), st.integers(1, 8000), st.lists(st.tuples(shares, shares, shares, shares), max_size=5))
def test_boxes_survive_a_round_trip(width, height, corners):
    boxes = [[min(a, c) * width, min(b, d) * height, max(a, c) * width, max(b, d) * height] for a, b, c, d in corners]
    drawn = Detections.of(boxes, ["Hard Hat"] * len(boxes))
    read = from_regions(to_regions(drawn, width, height), width, height)
    np.testing.assert_allclose(read.boxes, drawn.boxes, atol=1e-5)
    assert read.labels.tolist() == drawn.labels.tolist()


@pytest.mark.parametrize(
    ("value", "box"),
    [
        ({}, [200, 100, 500, 200]),
        ({"rotation": None}, [200, 100, 500, 200]),
        ({"rotation": 90}, [100, 100, 200, 400]),
        ({"rotation": 180}, [-100, 0, 200, 100]),
        ({"rotation": 270}, [200, -200, 300, 100]),
    ],
)
def test_rotation_is_clockwise_about_the_top_left_corner(value, box):
    assert from_regions([rectangle(**value)], 1000, 500).boxes.tolist() == [box]


def test_a_rectangle_with_a_separate_labels_tag_is_read_once():
    box = {"x": 10, "y": 10, "width": 10, "height": 10}
    results = [{"type": "rectangle", "value": box}, {"type": "labels", "value": box | {"labels": ["hat"]}}]
    assert from_regions([*results, {"type": "relation"}], 100, 100).labels.tolist() == ["hat"]


@pytest.mark.parametrize(
    ("region", "cause"),
    [
        (rectangle(x=None), "no usable coordinates"),
        (rectangle(x="nan"), "no usable coordinates"),
        (rectangle(rectanglelabels=[]), "no label"),
        ({"type": "rectangle", "value": rectangle()["value"]}, "not a labelled rectangle"),
    ],
)
def test_one_unusable_region_holds_back_the_whole_annotation(region, cause):
    annotation = {
        "id": 1,
        "was_cancelled": False,
        "updated_at": "2026-01-01T00:00:00Z",
        "result": [rectangle(), region],
    }
    task = {"annotations": [annotation], "predictions": []}
    outcome = read_outcome(task, Frame(width=1000, height=500), ["head"], str, seconds_per_box=0)
    assert (outcome.state, outcome.boxes) == ("invalid", None)
    assert cause in outcome.problem
