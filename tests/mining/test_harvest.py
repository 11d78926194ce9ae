import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from pipeline.cameras.inventory import Entry, add_cameras
from pipeline.core.detections import HEAD, HELMET
from pipeline.core.splits import split_of
from pipeline.core.workspace import Workspace
from pipeline.mining import budget, progress
from pipeline.mining.audit import Audit
from pipeline.mining.champions import Champions
from pipeline.mining.harvest import Harvest
from pipeline.mining.status import camera_states
from pipeline.store.store import Store
from pipeline.store.tables.cameras import FileCursor, HardCase
from pipeline.store.tables.frames import Frame
from pipeline.store.tables.models import Fleet
from tests.support.bundles import colour_bundle, scene
from tests.support.footage import FIRST_DAY, hours_in, write_still, write_video

GATE = ("north", "gate")
TRAIN, TEST = next(hours_in("train", GATE)), next(hours_in("test", GATE))
MINUTE = timedelta(minutes=1)


@pytest.fixture
def site(workspace, tmp_path):
    """Makes a store whose cameras are folders named after them, and whose champion finds coloured squares."""

    def make(cameras=(GATE,), timezone=None, **harvest):
        (workspace.root / "site.yaml").write_text(json.dumps({"harvest": harvest}))
        add_cameras(workspace, [Entry(name, plant, name, timezone=timezone) for plant, name in cameras])
        store, bundle = Store(Workspace(workspace.root)), colour_bundle(tmp_path / "bundle")
        store.add_model(bundle, bundle.folder / "model.onnx")
        with store.write() as session:
            session.execute(update(Fleet).values(champion=bundle.id))
        return store

    return make


def shoot(store, moment, *squares, camera="gate", seed=0):
    path = store.workspace.root / camera / f"{int(moment.timestamp())}.jpg"
    return write_still(path, scene(*squares, seed=seed)[0], moment)


def doubtful(step, strength=0.5):
    return HEAD, step % 10, step // 10 % 6, strength


def harvest(store):
    run = Harvest(store)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run.read, run.cameras()))
    return run.select()


def rows(store, table=Frame):
    with store.read() as session:
        return session.scalars(select(table).order_by(table.captured_at)).all()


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


@pytest.mark.parametrize("cameras", [1, 113])
def test_the_default_audit_takes_its_share_however_many_cameras(site, cameras):
    store = site([("north", f"camera-{index}") for index in range(cameras)])
    days, drawn = 20 if cameras == 1 else 2, 0
    for camera in store.workspace.site.cameras:
        audit = Audit(store, camera.name)
        for hour in (FIRST_DAY + timedelta(hours=index) for index in range(24 * days)):
            if split_of(f"north/{camera.name}/{hour:%Y-%m-%dT%H}") != "train":
                drawn += sum(audit.draws(hour + 5 * slot * MINUTE) for slot in range(12))
    assert drawn / days == pytest.approx(50, rel=0.3)


def test_the_default_audit_keeps_one_frame_a_slot_across_runs_and_records_its_chance(site):
    store = site()
    for offset in (0, 1):
        for slot in range(12):
            shoot(store, TEST + (5 * slot + offset) * MINUTE, seed=2 * slot + offset)
            shoot(store, TEST + (5 * slot + offset + 2) * MINUTE, seed=100 + 2 * slot + offset)
        summary = harvest(store)
        assert summary["held_out"] == 24 and bool(summary["audit"]) == (offset == 0)
    assert all(frame.captured_at.minute % 5 == 0 for frame in rows(store))
    assert [frame.probability for frame in rows(store)] == pytest.approx([50 / (0.3 * 288)] * len(rows(store)))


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
    late = next(hours_in("train", GATE, start=early + timedelta(hours=15)))
    for hour, strength in ((early, 0.75), (late, 0.5)):
        for step in range(15):
            shoot(store, hour + step * MINUTE, doubtful(step, strength))
        monkeypatch.setattr(budget, "now", lambda hour=hour: hour + 30 * MINUTE)
        harvest(store)
    monkeypatch.undo()
    harvest(store)
    assert Counter(frame.captured_at.hour for frame in rows(store)) == {0: 1, late.hour: 11}


def test_late_and_half_written_files_are_read_once_they_are_there(site):
    store = site()
    shoot(store, TRAIN + 9 * MINUTE, doubtful(0))
    half = shoot(store, TRAIN + 5 * MINUTE, doubtful(1))
    whole, written = half.read_bytes(), half.stat().st_mtime
    half.write_bytes(whole[:3000])
    os.utime(half, (written, written))
    summary = harvest(store)
    assert (summary["hard"], summary["failed"]) == (1, []) and half.name in summary["problems"][0]

    half.write_bytes(whole)
    os.utime(half, (written, written))
    shoot(store, TRAIN, doubtful(2))
    assert harvest(store)["hard"] == 2
    assert harvest(store)["examined"] == 0


def test_a_growing_recording_is_resumed_by_keyframes_in_the_plants_time(site):
    store = site(timezone="Asia/Shanghai")
    noon = next(hour for hour in hours_in("train", GATE) if hour.hour == 4)
    frames = [scene(doubtful(step // 5))[0] for step in range(30)]
    path = write_video(store.workspace.root / "gate" / f"{noon:%Y%m%d}_120000.ts", frames)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    first = harvest(store)["examined"]
    path.write_bytes(content)
    assert 0 < first < 6 and harvest(store)["examined"] == 6 - first
    assert [(row.captured_at, row.night) for row in rows(store)] == [(noon + s * MINUTE / 60, False) for s in range(6)]


def test_night_is_late_at_the_plant_or_a_grey_picture(site):
    store = site(timezone="Asia/Shanghai", audit_probability=1)
    noon, midnight = (next(hour for hour in hours_in("test", GATE) if hour.hour == utc) for utc in (4, 16))
    shoot(store, noon, doubtful(0))
    shoot(store, noon + MINUTE)
    shoot(store, midnight, doubtful(1))
    harvest(store)
    assert {row.captured_at: row.night for row in rows(store)} == {noon: False, noon + MINUTE: True, midnight: True}


def test_a_missing_folder_is_reported_and_loses_no_cursor(site):
    store = site([GATE, ("north", "gone")])
    first, _ = shoot(store, TRAIN, doubtful(0)), shoot(store, TRAIN + MINUTE, doubtful(1))
    summary = harvest(store)
    assert summary["hard"] == 2 and [(f["camera"], f["state"]) for f in summary["failed"]] == [("gone", "not found")]
    away = first.parent.rename(first.parent.with_name("away"))
    first.parent.mkdir()
    harvest(store)
    away.replace(first.parent)
    first.unlink()
    assert harvest(store)["examined"] == 0
    with store.read() as session:
        assert len(session.scalars(select(FileCursor)).all()) == 1


def test_concurrent_harvests_spend_the_budget_once(site, monkeypatch):
    store = site(daily_budget=6, audit_probability=1)
    monkeypatch.setattr(progress, "SAVE_SECONDS", 0)
    for step in range(20):
        shoot(store, TRAIN + step * MINUTE, doubtful(step))
        shoot(store, TEST + step * MINUTE, seed=step)
    with ThreadPoolExecutor(3) as pool:
        summaries = list(pool.map(harvest, [store] * 3))
    assert [sum(summary[key] for summary in summaries) for key in ("hard", "audit")] == [6, 20]
    assert Counter(frame.origin for frame in rows(store)) == {"hard": 6, "audit": 20}


KILLED_HARVEST = """
import itertools, os
from pipeline.core.workspace import Workspace
from pipeline.mining import progress
from pipeline.mining.harvest import Harvest
from pipeline.store.store import Store

calls = itertools.count()
progress.SAVE_SECONDS = 0
progress.drop_surplus = lambda *_: next(calls) == 3 and os._exit(9)  # after a frame's insert, before its cursor's
Harvest(Store(Workspace.find())).read("gate")
"""


def test_a_kill_loses_and_doubles_nothing(site):
    store = site()
    for step in range(8):
        shoot(store, TRAIN + step * MINUTE, doubtful(step))
    assert subprocess.run([sys.executable, "-c", KILLED_HARVEST], cwd=store.workspace.root).returncode == 9
    assert len(rows(store, HardCase)) == 3
    assert harvest(store)["examined"] == 5
    assert [frame.captured_at.minute for frame in rows(store)] == list(range(8))


def test_budget_is_held_back_for_a_camera_that_is_still_being_read(site):
    store = site([GATE, ("north", "yard")])
    shoot(store, TRAIN, doubtful(0))
    progress.Progress(store, "yard").save(unread_from=FIRST_DAY)
    run = Harvest(store)
    run.read("gate")
    assert (run.select()["hard"], harvest(store)["hard"]) == (0, 1)
