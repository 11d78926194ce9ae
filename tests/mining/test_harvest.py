from collections import Counter
from datetime import timedelta

import pytest

from pipeline.core.detections import HEAD, HELMET
from pipeline.core.splits import split_of
from pipeline.mining import budget, progress
from pipeline.mining.champions import Champions
from pipeline.mining.harvest import Harvest
from pipeline.mining.status import camera_states
from pipeline.store.tables.cameras import HardCase
from tests.support.footage import FIRST_DAY, hours_in
from tests.support.harvest import GATE, MINUTE, TEST, TRAIN, doubtful, harvest, rows, shoot


def test_hard_frames_are_kept_with_boxes_and_a_reason_and_easy_or_unchanged_ones_are_not(site):
    store = site()
    shoot(store, TRAIN, (HELMET, 1, 1, 1.0))
    hard = shoot(store, TRAIN + MINUTE, (HEAD, 3, 2, 0.55))
    shoot(store, TRAIN + 2 * MINUTE, (HEAD, 3, 2, 0.55), seed=1)
    summary = harvest(store)
    assert [summary[key] for key in ("examined", "scored", "unchanged", "hard", "harvested")] == [3, 2, 1, 1, 1]
    [frame] = rows(store)
    assert store.frames.get(frame.id) == hard.read_bytes()
    assert (frame.origin, frame.split, frame.captured_at) == ("hard", split_of(frame.group), TRAIN + MINUTE)
    assert [(box["label"], box["box"]) for box in frame.predictions] == [(HEAD, [96, 64, 128, 96])]
    assert frame.scored_by == store.champion("default") and "unsure of a bare head" in frame.reason

    shoot(store, TRAIN + 3 * MINUTE, (HEAD, 3, 2, 0.55), seed=2)
    assert harvest(store)["unchanged"] == 1
    assert harvest(store)["examined"] == 0
    assert camera_states(store)[0]["last_frame_at"] == (TRAIN + 3 * MINUTE).isoformat()


def test_held_out_frames_are_never_scored_deduplicated_or_pushed_out(site, monkeypatch):
    store = site(audit_probability=1, daily_budget=1)
    monkeypatch.setattr(Champions, "score", lambda *_: pytest.fail("a test frame was scored"))
    for step in range(4):
        shoot(store, TEST + step * MINUTE, doubtful(0), seed=step)
    assert harvest(store)["audit"] == 4
    kept = {(row.origin, row.split, row.probability, row.predictions, row.hardness) for row in rows(store)}
    assert kept == {("audit", "test", 1, None, None)}


def test_a_backlog_gets_each_days_budget_shared_fairly_and_spent_on_the_hardest(site, monkeypatch):
    cameras = [GATE, ("north", "yard"), ("south", "dock")]
    store = site(cameras, daily_budget=5)  # one is the audit's
    monkeypatch.setattr(progress, "SAVE_BYTES", 0)
    for plant, name in cameras:
        for day in range(2):
            hour = next(hours_in("train", (plant, name), start=FIRST_DAY + timedelta(days=day)))
            for step, strength in enumerate([0.8, 0.5, 0.75, 0.52, 0.7]):
                shoot(store, hour + step * MINUTE, doubtful(step, strength), camera=name, seed=ord(name[0]) + day)
    run = Harvest(store)
    for name in run.cameras():
        run.read(name)
        assert len(rows(store, HardCase)) == 8, "no more may wait than the budget can take"
    assert run.select()["waiting"] == 0
    for day in (1, 2):
        kept = Counter(frame.camera for frame in rows(store) if frame.captured_at.day == day)
        assert kept == {"gate": 1, "yard": 1, "dock": 2}
    assert {frame.captured_at.minute for frame in rows(store)} == {1, 3}


def test_a_frequent_schedule_saves_budget_for_harder_frames_later_in_the_day(site, monkeypatch):
    store = site(daily_budget=12, audit_probability=1)
    early = next(hour for hour in hours_in("train", GATE) if hour.hour == 0)
    late = next(hours_in("train", GATE, start=early + timedelta(hours=19)))
    for hour, label, strength in ((early, HELMET, 0.65), (late, HEAD, 0.5)):
        for step in range(15):
            shoot(store, hour + step * MINUTE, (label, step % 10, step // 10, strength))
        monkeypatch.setattr(budget, "now", lambda hour=hour: hour + 30 * MINUTE)
        harvest(store)
    monkeypatch.undo()
    harvest(store)
    assert Counter(frame.captured_at.hour for frame in rows(store)) == {0: 1, late.hour: 11}


def test_night_is_late_at_the_plant_or_a_grey_picture(site):
    store = site(timezone="Asia/Shanghai", audit_probability=1)
    noon, midnight = (next(hour for hour in hours_in("test", GATE) if hour.hour == utc) for utc in (4, 16))
    shoot(store, noon, doubtful(0))
    shoot(store, noon + MINUTE)
    shoot(store, midnight, doubtful(1))
    harvest(store)
    assert {row.captured_at: row.night for row in rows(store)} == {noon: False, noon + MINUTE: True, midnight: True}
