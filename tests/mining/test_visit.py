import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import select

from pipeline.mining import progress
from pipeline.mining.champions import Champions
from pipeline.mining.harvest import Harvest
from pipeline.store.tables.cameras import FileCursor, HardCase
from tests.support.bundles import scene
from tests.support.footage import FIRST_DAY, hours_in, write_video
from tests.support.harvest import GATE, MINUTE, TEST, TRAIN, doubtful, harvest, rows, shoot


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
from pipeline.mining import admission, progress
from pipeline.mining.harvest import Harvest
from pipeline.store.store import Store

calls = itertools.count()
progress.SAVE_SECONDS = 0
admission.drop_surplus = lambda *_: next(calls) == 3 and os._exit(9)  # after a frame's insert, before its cursor's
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
    progress.Progress(store, store.workspace.site.cameras[1], Champions(store)).save(unread_from=FIRST_DAY)
    run = Harvest(store)
    run.read("gate")
    assert (run.select()["hard"], harvest(store)["hard"]) == (0, 1)
