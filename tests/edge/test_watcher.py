"""From a camera's frames to alarms, clips and frames for labelling."""

import io
import json
from datetime import UTC, datetime, timedelta

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.detections import box_area, box_intersection
from pipeline.core.files import hash_bytes
from pipeline.core.images import decode_image
from pipeline.core.watching import HardCaseMessage, Silence
from pipeline.edge.motion import windows_around
from pipeline.inference.detector import Detector
from tests.support.bundles import colour_bundle, scene
from tests.support.devices import Stage, spooled, station
from tests.support.footage import hours_in

SIZE = (640, 352)
LEFT_HALF = [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return colour_bundle(tmp_path_factory.mktemp("bundle"))


def view(*squares, seed=0):
    return scene(*squares, size=SIZE, seed=seed)[0]


def head(column, row=2, strength=1.0):
    return "head", column, row, strength


def helmet(column, row=2):
    return "helmet", column, row, 1.0


def count(device, meter, outcome):
    return device.meters.registry.get_sample_value(f"helmetloop_{meter}_total", {"camera": "gate", "outcome": outcome})


def test_person_alarms_once_however_long_they_walk_and_stand_and_the_next_one_alarms_too(tmp_path, bundle):
    stage = Stage(device := station(tmp_path, bundle))
    walk = [view(head(column)) for column in range(8)]
    assert stage.alarms(view(), *walk, *[walk[-1]] * 20) == [2]
    assert stage.alarms(*[view(head(7), head(16, 8))] * 3) == [30]
    assert stage.alarms(*[view()] * 25, *walk) == [58]
    assert device.runtime.running.alarms == count(device, "alarms", "raised") == 3


def test_helmet_that_wavers_raises_nothing_and_one_that_comes_off_does(tmp_path, bundle):
    stage, worn, bare = Stage(station(tmp_path, bundle)), view(helmet(3)), view(head(3))
    assert stage.alarms(worn, worn, bare, worn, worn, bare, worn, worn) == []
    assert stage.alarms(bare, bare, bare) == [9]


def test_person_who_turns_away_for_long_is_still_one_alarm(tmp_path, bundle):
    front, back = view(head(3)), view(head(3, strength=0.3))
    assert Stage(station(tmp_path, bundle)).alarms(front, front, *[back] * 50, front, front) == [1]


def test_only_the_zone_alarms(tmp_path, bundle):
    stage = Stage(station(tmp_path, bundle), zone=LEFT_HALF)
    assert stage.alarms(*(view(head(column)) for column in range(14, 6, -1))) == [5]


def test_camera_with_few_frames_alarms_at_one_sighting(tmp_path, bundle):
    stage = Stage(station(tmp_path, bundle))
    stage.show(view())
    stage.index += 50
    assert stage.alarms(view(head(3))) == [51]


def test_rate_limit_holds_a_person_back_only_until_there_is_room(tmp_path, bundle, monkeypatch):
    monkeypatch.setattr("pipeline.edge.alarms.LIMIT_SECONDS", 3)
    stage = Stage(device := station(tmp_path, bundle, settings={"alarms_per_minute": 2}))
    assert stage.alarms(*[view(head(1), head(9), head(17))] * 20) == [1, 1, 16]
    assert [json.loads(alarm)["held_back"] for alarm in spooled(device, "alarm")] == [0, 0, 1]
    assert count(device, "alarms", "limited") == 1


def test_muted_spot_hides_nobody_else_and_its_mute_expires_with_no_hub(tmp_path, bundle):
    def orders(start, end):
        times = {"since": now + timedelta(hours=start), "until": now + timedelta(hours=end)}
        mutes = [Silence(camera="gate", spot=(0, 0, 0.2, 0.4), **times), Silence(camera="other", **times)]
        return device.orders.current.model_copy(update={"mutes": mutes})

    now, stage = datetime.now(UTC), Stage(device := station(tmp_path, bundle))
    device.orders.current = orders(-1, 1)
    assert stage.alarms(*[view(head(1))] * 5, *[view(head(1), head(12))] * 5) == [6]
    assert count(device, "alarms", "muted") == 1
    device.orders.current = orders(-2, -1)
    assert stage.alarms(view(head(1), head(12))) == [10]
    device.orders.current = orders(1, 2)  # a clock that a power cut set back
    assert Stage(device).alarms(*[view(head(1))] * 2) == [1]


def test_still_scene_is_skipped_through_noise_and_its_people_stay(tmp_path, bundle):
    stage = Stage(device := station(tmp_path, bundle))
    lines = stage.show(*(view(helmet(5), seed=seed) for seed in range(20)))
    assert all([row["box"] for row in line["detections"]] == [[160, 64, 192, 96]] for line in lines)
    assert count(device, "frames", "still") >= 17


def test_change_too_slow_for_any_two_frames_adds_up(tmp_path, bundle):
    grey = np.full((352, 640, 3), 110, np.uint8)
    pictures = [grey.copy() for _ in range(60)]
    for step, picture in enumerate(pictures):
        picture[64:96, 64:96] = (110 + 2 * step, 110 - step, 110)
    [alarmed] = Stage(station(tmp_path, bundle)).alarms(*pictures)
    assert 43 <= alarmed <= 46  # its score passes the threshold at 43


def test_windows_only_keep_watch_and_an_alarm_rests_on_whole_frames(tmp_path, bundle, monkeypatch):
    shapes, candidates = [], Detector.candidates
    monkeypatch.setattr(Detector, "candidates", lambda *given: shapes.append(given[1].shape) or candidates(*given))
    stage = Stage(station(tmp_path, bundle))

    def whole_frames(*pictures):
        shapes.clear()
        stage.show(*pictures)
        return shapes.count((352, 640, 3))

    assert whole_frames(view(), *(view(helmet(column)) for column in range(6))) == 1
    assert whole_frames(view(head(12, 8)), view(head(13, 8))) == 2
    assert whole_frames(*(view(head(column, 8)) for column in range(14, 19))) == 0


SQUARES = st.tuples(st.sampled_from(["head", "helmet"]), st.integers(0, 19), st.integers(0, 10), st.just(1.0))


@settings(max_examples=15)
@given(frames=st.lists(st.lists(SQUARES, max_size=3), min_size=1, max_size=4))
def test_skipping_changes_no_detection(tmp_path_factory, bundle, frames):
    def boxes(rows):
        return {(row["label"], *row["box"]) for row in rows}

    device = station(tmp_path_factory.getbasetemp() / "skipping", bundle, settings={"clip_seconds": 0})
    stage, detector = Stage(device), device.runtime.running.detector
    for squares in frames:
        [line] = stage.show(pixels := view(*squares))
        assert boxes(line["detections"]) == boxes(detector.detect(pixels).to_rows())


@given(st.lists(st.tuples(*(st.floats(0, most) for most in (635, 355, 300, 300))), min_size=1, max_size=6))
def test_windows_hold_every_box_and_never_overlap(places):
    boxes = np.array([[x, y, min(x + 1 + width, 640), min(y + 1 + height, 360)] for x, y, width, height in places])
    windows = windows_around(boxes, 640, 360)
    assert np.allclose(box_intersection(boxes, windows).max(axis=1), box_area(boxes))
    assert np.count_nonzero(box_intersection(windows, windows)) == len(windows)


def test_masked_camera_gets_a_masked_snapshot_and_a_masked_clip_from_before_and_after(tmp_path, bundle):
    device = station(tmp_path, bundle, settings={"clip_seconds": 1})
    stage = Stage(device, masks=[LEFT_HALF])
    assert stage.alarms(*[view(head(2))] * 30, *[view(head(2), head(15))] * 12) == [31]
    device.dispatcher.close()
    alarm, snapshot, clip = (path.read_bytes() for path in sorted((tmp_path / "spool").iterdir()))
    assert json.loads(alarm)["frame"] == hash_bytes(snapshot)
    with av.open(io.BytesIO(clip)) as container:
        pictures = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert [picture[80, 496, 0] > 200 for picture in pictures] == [False] * 9 + [True] * 7
    assert max(picture[:, :310].max() for picture in [*pictures, decode_image(snapshot)]) < 10


def test_hardest_frame_of_each_period_is_offered_and_no_other(tmp_path, bundle):
    device = station(tmp_path, bundle, settings={"hard_cases_per_hour": 360})
    stage = Stage(device, next(hours_in("train", ("north", "gate"))))
    doubtful = view(head(9, strength=0.48))
    for pixels in (view(), view(head(3, strength=0.3)), doubtful, view(helmet(15)), view(), *[view()] * 6):
        stage.show(*[pixels] * 10)
    [case] = map(HardCaseMessage.model_validate_json, spooled(device, "hard_case"))
    assert "unsure of a bare head" in case.reason
    assert np.abs(decode_image(case.jpeg).astype(int) - doubtful).mean() < 3


@pytest.mark.parametrize(("chance", "per_hour", "frames"), [(1, 2, 2), (0, 2, 0), (1, 0, 0)])
def test_test_hour_gives_only_the_first_frame_of_drawn_slots(tmp_path, bundle, chance, per_hour, frames):
    device = station(tmp_path, bundle, audit_chances={"gate": chance}, settings={"hard_cases_per_hour": per_hour})
    stage = Stage(device, next(hours_in("test", ("north", "gate"))) + timedelta(minutes=30, seconds=-1))
    stage.show(*[view(head(9, strength=0.48))] * 10)
    assert {kind: items for kind, items in device.dispatcher.spool.waiting().items() if items} == (
        {"audit_frame": frames} if frames else {}
    )
