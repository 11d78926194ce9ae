import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.detections import Detections
from pipeline.inference.tracking import HISTORY, Tracker


def heads(*places, size=30):
    """Each place is (x, y), with optionally a label and a score."""
    rows = [(*place, *("head", 0.9)[len(place) - 2 :]) for place in places]
    boxes = [[x, y, x + size, y + size] for x, y, _, _ in rows]
    return Detections.of(boxes, [row[2] for row in rows], [row[3] for row in rows])


def ids(tracks):
    return [track.id for track in tracks]


@pytest.mark.parametrize("heads_per_frame", [0, 1.3, 3])
def test_person_who_stands_walks_or_runs_keeps_one_id(heads_per_frame):
    tracker = Tracker()
    seen = [tracker.update(heads((30 * heads_per_frame * frame, 50)), frame / 5) for frame in range(50)]
    assert {track.id for [track] in seen} == {1}
    assert (seen[-1][0].hits, len(seen[-1][0].sightings)) == (50, HISTORY)


def test_people_who_cross_keep_their_ids():
    tracker = Tracker()
    for frame in range(12):
        assert ids(tracker.update(heads((40 * frame, 50), (430 - 40 * frame, 60)), frame / 5)) == [1, 2]


def test_wavering_class_and_missed_frames_are_one_person_but_a_long_absence_is_another():
    tracker = Tracker()
    assert ids(tracker.update(heads((0, 0, "helmet", 0.6), (2, 1, "head", 0.7)), 0)) == [1]
    assert tracker.update(heads(), 1) == []
    [track] = tracker.update(heads((10, 0, "helmet")), 3)
    assert [sighting.label for sighting in track.sightings] == ["head", "helmet"]
    assert ids(tracker.update(heads((10, 0)), 8)) == ids(tracker.tracks) == [2]


def test_far_away_or_much_larger_head_is_somebody_else():
    tracker = Tracker()
    tracker.update(heads((0, 0)), 0)
    assert ids(tracker.update(heads((400, 0)), 0.2)) == [2]
    assert ids(tracker.update(heads((-30, -30), size=90), 0.4)) == [3]


@given(st.lists(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 300)), max_size=6), max_size=8))
def test_every_detection_gets_a_track_of_its_own(frames):
    tracker = Tracker()
    for index, places in enumerate(frames):
        seen = tracker.update(heads(*places), index / 5)
        assert len(set(ids(seen))) == len(places)
        assert [tuple(track.last.box[:2]) for track in seen] == places


def test_faint_boxes_keep_hold_of_a_person_but_not_for_ever():
    def ids_after(faint_seconds):
        tracker = Tracker()
        tracker.update(heads((0, 0)), 0)
        for second in range(1, faint_seconds):
            assert tracker.update(heads(), second, faint=heads((20 * second, 0, "head", 0.2))) == []
        return ids(tracker.update(heads((20 * faint_seconds, 0)), faint_seconds))

    assert (ids_after(25), ids_after(35)) == ([1], [2])
