import copy
from datetime import timedelta

import numpy as np
import pytest

from pipeline.core.splits import SLOT
from pipeline.mining import status
from pipeline.mining.drift import DriftWatch
from pipeline.mining.notes import Notes
from pipeline.simulation.outdoors import Outdoors
from pipeline.simulation.scenes import draw_scene
from pipeline.store.tables.datasets import VersionedFrame
from pipeline.training.conditions import recolour
from tests.support.footage import FIRST_DAY, hours_in, write_still
from tests.support.harvest import GATE, MINUTE, harvest, label, rows

DAY = timedelta(days=1)
HALL = recolour(draw_scene(0, np.random.default_rng(0))[0], saturation=2, gain=1.5)


@pytest.fixture(scope="module")
def watched():
    """After five days, with whatever was taken for drift in them."""
    camera, watch, alarms = Outdoors(HALL, seed=1), DriftWatch(Notes(), lambda half_hour: b""), []
    for moment in (FIRST_DAY + step * 10 * MINUTE for step in range(5 * 144)):
        watch.glance(camera.shoot(moment), moment)
        alarms += [moment] if watch.drift else []
    return camera, watch, alarms


def test_dusk_weather_and_lorries_are_not_drift(watched):
    assert watched[2] == []


@pytest.mark.parametrize(("change", "kind"), [("infrared", "infrared"), ("fog", "fog"), ("knocked", "view")])
def test_a_change_is_found_in_half_an_hour_and_named_but_a_passing_one_is_not(watched, change, kind):
    camera, watch = watched[0], copy.deepcopy(watched[1])
    hours = [FIRST_DAY + 5 * DAY + timedelta(hours=hour) for hour in range(24)]
    noon = max(hours, key=lambda hour: sum(camera.daylight(hour + timedelta(hours=by)) for by in (-3, 0, 3)))
    found = []
    for slot, changed in enumerate([1, 1, 0, 1, 1, 1, 1, 1, 1, 0]):
        watch.glance(camera.shoot(noon + slot * SLOT, change if changed else None), noon + slot * SLOT)
        found.append(watch.drift and watch.drift.kind)
    assert found == [None] * 7 + [kind, kind, None]


def test_a_camera_that_never_had_one_view_has_not_lost_it():
    watch, random = DriftWatch(Notes(), lambda half_hour: b""), np.random.default_rng(0)
    for moment in (FIRST_DAY + day * DAY + slot * SLOT for day in range(5) for slot in range(9)):
        watch.glance(random.integers(0, 255, (45, 80, 3), dtype=np.uint8), moment)
        assert watch.drift is None


def test_drift_is_remembered_between_harvests_mined_and_asks_for_a_retrain_once_labelled(site, monkeypatch):
    store = site()
    monkeypatch.setattr(status, "RETRAIN_LABELS", 2)
    today = next(hours_in("train", GATE, start=FIRST_DAY + 3 * DAY))

    def shoot_hall(moment, gain, column):
        pixels = recolour(HALL, saturation=0, gain=gain)
        pixels[96:128, 32 * column : 32 * column + 32] = 255
        write_still(store.workspace.root / "gate" / f"{moment:%Y%m%d%H%M%S}.jpg", pixels)

    for day in (3, 2, 1):
        shoot_hall(today - day * DAY + 30 * MINUTE, 1, day)
    assert harvest(store)["drifting"] == []
    for slot in range(7):
        shoot_hall(today + slot * SLOT, 0.4, slot)
        if slot == 2:
            assert harvest(store)["drifting"] == []
    assert [alert["camera"] for alert in harvest(store)["drifting"]] == ["gate"]
    mined = [frame for frame in rows(store) if "picture has changed" in frame.reason]
    assert [frame.captured_at for frame in mined] == [today + slot * SLOT for slot in (4, 5, 6)]

    def retrain():
        [alert] = status.drift_alerts(store)
        assert alert["since"] == today.isoformat()
        return alert["retrain"]

    assert not retrain()
    label(store, *mined)
    assert retrain()
    with store.write() as session:
        session.add_all(VersionedFrame(frame_id=frame.id) for frame in mined)
    assert not retrain()
    shoot_hall(today + 9 * DAY, 1, 0)
    assert harvest(store)["drifting"] == []
