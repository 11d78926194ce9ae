from collections import Counter
from datetime import timedelta

import numpy as np
import pytest

from pipeline.core.detections import HELMET
from pipeline.core.settings.site import Site
from pipeline.core.splits import SLOT, split_of
from pipeline.mining.audit import Audit
from pipeline.mining.notes import Notes
from pipeline.mining.rows import group_of, is_late
from tests.support.footage import FIRST_DAY
from tests.support.harvest import MINUTE, TEST, harvest, rows, shoot


def draws(plants, days, traffic):
    """(plant, night, moving, chance or None) of each held-out slot."""
    cameras = [{"name": f"{plant}{n}", "plant": plant, "url": "x"} for plant in plants for n in range(plants[plant])]
    site, random = Site(plants={plant: {} for plant in plants}, cameras=cameras), np.random.default_rng(0)
    for camera in site.cameras:
        audit = Audit(site, camera, Notes())
        for hour in (FIRST_DAY + timedelta(hours=index) for index in range(24 * days)):
            for slot in range(12 * (split_of(group_of(camera, hour)) != "train")):
                moving = random.random() < traffic
                chance = audit.slot_chance(hour + slot * SLOT, moving=moving)
                yield camera.plant, is_late(site, camera.plant, hour), moving, chance


@pytest.mark.parametrize(("cameras", "days", "traffic"), [(1, 30, 0), (1, 30, 0.9), (113, 2, 0.2)])
def test_the_audit_takes_its_share_whatever_the_cameras_and_their_traffic(cameras, days, traffic):
    drawn = sum(chance is not None for *_, chance in draws({"north": cameras}, days, traffic))
    assert drawn / days == pytest.approx(50, rel=0.25)


def test_strata_are_filled_evenly_movement_is_favoured_and_the_recorded_chances_undo_both():
    slots = list(draws({"big": 9, "small": 2}, 24, 0.2))
    drawn = [slot for slot in slots if slot[3]]
    strata = Counter((plant, night) for plant, night, *_ in drawn)
    assert list(strata.values()) == pytest.approx([50 * 24 / 4] * 4, rel=0.2)
    assert np.mean([moving for _, _, moving, _ in drawn]) > 0.45
    for wanted in (False, True):
        estimate = sum(1 / chance for _, _, moving, chance in drawn if moving == wanted)
        assert estimate == pytest.approx(sum(moving == wanted for _, _, moving, _ in slots), rel=0.15)


def test_a_harvest_keeps_the_first_frame_of_a_slot_only_and_is_likelier_to_if_somebody_came(site):
    store = site()
    for late in (0, 1):
        for slot in range(12):
            came = [(HELMET, slot // 2, 2, 1.0)] * (slot % 2)
            shoot(store, TEST + slot * SLOT + late * MINUTE, *came, seed=2 * slot + late)
        summary = harvest(store)
        assert summary["held_out"] == 12 and bool(summary["audit"]) == (late == 0)
    chances = {(frame.captured_at - TEST) / SLOT: frame.probability for frame in rows(store)}
    assert [chances.pop(slot) for slot in range(1, 12, 2)] == [1] * 6
    assert chances and all(slot % 2 == 0 and chance < 0.6 for slot, chance in chances.items())
