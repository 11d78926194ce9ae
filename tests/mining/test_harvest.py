from collections import Counter
from datetime import timedelta
from itertools import islice

import numpy as np
import pytest
from sqlalchemy import select

from pipeline.cameras.sources import CameraFrame
from pipeline.core.detections import HEAD, HELMET
from pipeline.core.splits import split_of
from pipeline.mining import budget, progress
from pipeline.mining.champions import Champions
from pipeline.mining.erasure import erase_pictures
from pipeline.mining.harvest import Harvest
from pipeline.mining.status import camera_states
from pipeline.store.tables.cameras import CameraState, HardCase, Likeness
from pipeline.store.tables.erasures import Erasure
from pipeline.store.tables.release import Decision, Judgement
from tests.support.bundles import colour_bundle, scene
from tests.support.footage import FIRST_DAY, hours_in, write_still, write_video
from tests.support.harvest import GATE, MINUTE, TEST, TRAIN, doubtful, harvest, label, rows, set_camera, shoot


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
                square = doubtful(10 * day + step, strength)  # in the same place, it would repeat the day before
                shoot(store, hour + step * MINUTE, square, camera=name, seed=ord(name[0]))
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
    for hour, name, strength in ((early, HELMET, 0.65), (late, HEAD, 0.5)):
        for step in range(15):
            shoot(store, hour + step * MINUTE, (name, step % 10, step // 10, strength))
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


def test_a_scene_that_returns_is_kept_once_within_and_across_runs_but_not_with_one_more_person(site):
    store = site()
    for step in range(4):
        shoot(store, TRAIN + step * MINUTE, doubtful(20 + step % 2), seed=step)
    summary = harvest(store)
    assert (summary["scored"], summary["hard"]) == (4, 2)
    shoot(store, TRAIN + 5 * MINUTE, doubtful(20), seed=5)
    shoot(store, TRAIN + 6 * MINUTE, doubtful(21), (HELMET, 8, 3, 1.0), seed=6)
    summary = harvest(store)
    assert (summary["scored"], summary["hard"], rows(store)[-1].captured_at) == (2, 1, TRAIN + 6 * MINUTE)


def test_a_head_that_stays_put_for_hours_is_offered_once_as_a_likely_false_alarm(site):
    store = site(min_hardness=0.65)
    hours = list(islice(hours_in("train", GATE), 20))
    start = next(hour for hour in hours if hour + 180 * MINUTE in hours)
    shoot(store, start, doubtful(20, 1.0))
    assert harvest(store)["hard"] == 0
    for step in (180, 181):
        shoot(store, start + step * MINUTE, doubtful(20, 1.0), seed=step)
    summary = harvest(store)
    assert (summary["scored"], summary["unchanged"]) == (1, 1)
    assert "has not moved for 3 hours" in rows(store)[0].reason


def test_a_burst_finds_a_flip_between_keyframes_and_is_decoded_only_around_something_hard(site, monkeypatch):
    store, scored, score = site(), [], Champions.score
    monkeypatch.setattr(Champions, "score", lambda *arguments: scored.append(1) or score(*arguments))
    labels = [HELMET] * 5 + [HEAD, HEAD, HELMET, HEAD, HEAD]
    frames = [scene((name, 2 + 3 * (step // 5), 2, 1.0))[0] for step, name in enumerate(labels)]
    write_video(store.workspace.root / "gate" / f"{TRAIN:%Y%m%d_%H%M%S}.mp4", frames)
    assert harvest(store)["scored"] == 2 and 2 < len(scored) <= 2 + 4
    [frame] = rows(store)
    assert frame.reason.startswith("One person flips between bare head and helmet")


@pytest.mark.parametrize(("live", "behind", "bursts"), [(True, True, 0), (True, False, 1), (False, True, 1)])
def test_a_burst_gives_way_to_waiting_live_cameras_only(site, monkeypatch, live, behind, bursts):
    store, decoded = site(), []
    monkeypatch.setattr(Champions, "is_behind", behind)
    monkeypatch.setattr(CameraFrame, "burst", lambda _: decoded.append(1) or [])
    examiner = progress.Progress(store, store.workspace.site.cameras[0], Champions(store)).examiner
    examiner.examine(CameraFrame(scene(doubtful(11))[0], TRAIN, 0, "gate"), live=live)
    assert len(decoded) == bursts and examiner.held_bytes


def test_a_pending_challenger_is_asked_until_it_is_rejected(site, tmp_path):
    store, blind = site(), colour_bundle(tmp_path / "blind", gain=0)
    store.add_model(blind, blind.folder / "model.onnx")
    judged = {"fleet": "default", "incumbent": store.champion("default"), "verdict": "inconclusive"}
    with store.write() as session:
        session.add(Judgement(id="1", candidate=blind.id, test_set="", evidence={}, report="", commit="", **judged))
    shoot(store, TRAIN, (HELMET, 1, 2, 1.0))
    assert harvest(store)["hard"] == 1 and "only the current one sees a helmet" in rows(store)[0].reason
    with store.write() as session:
        session.add(Decision(action="reject", by="test", fleet="default", model=blind.id))
    shoot(store, TRAIN + MINUTE, (HELMET, 5, 2, 1.0))
    assert harvest(store)["hard"] == 0


def test_only_the_zone_makes_a_frame_hard_but_all_of_it_is_pre_drawn(site):
    store = set_camera(site(), zone=[(0, 0), (0.5, 0), (0.5, 1), (0, 1)])
    shoot(store, TRAIN, (HELMET, 1, 2, 1.0), doubtful(28))
    shoot(store, TRAIN + MINUTE, (HELMET, 1, 2, 1.0), doubtful(37))
    shoot(store, TRAIN + 2 * MINUTE, doubtful(22), (HELMET, 8, 2, 1.0))
    assert harvest(store)["unchanged"] == 1
    [frame] = rows(store)
    assert frame.captured_at == TRAIN + 2 * MINUTE and HELMET in [box["label"] for box in frame.predictions]


def test_a_black_camera_is_reported_and_neither_mined_nor_audited(site):
    store = site(audit_probability=1, min_hardness=0)
    for moment in (TRAIN, TEST):
        write_still(store.workspace.root / "gate" / f"{moment.hour}.jpg", np.zeros((192, 320, 3), np.uint8), moment)
    summary = harvest(store)
    assert (summary["unhealthy"], summary["harvested"], summary["failed"][0]["state"]) == (1, 0, "black")


def test_a_full_queue_evicts_its_easiest_hard_cases_and_never_the_audit_or_a_label(site):
    store = site(max_queue=2, audit_probability=1)
    shoot(store, TEST, seed=1), shoot(store, TEST + MINUTE, seed=2), shoot(store, TEST + 2 * MINUTE, seed=3)
    shoot(store, TRAIN, (HELMET, 0, 2, 0.6)), shoot(store, TRAIN + 10 * MINUTE, (HELMET, 2, 2, 0.6))
    assert harvest(store)["evicted"] == 0
    label(store, next(frame for frame in rows(store) if frame.origin == "hard"))
    shoot(store, TRAIN + 20 * MINUTE, doubtful(24)), shoot(store, TRAIN + 30 * MINUTE, doubtful(26))
    assert harvest(store)["evicted"] == 1
    assert [frame.standing for frame in rows(store) if frame.origin == "hard"] == [None, "evicted", "queued", "queued"]
    assert [frame.standing for frame in rows(store) if frame.origin == "audit"] == [None] * 3


def test_erasing_takes_waiting_cases_and_the_cameras_own_pictures_and_keeps_that_time_out(site):
    store = site([GATE, ("north", "yard")], audit_probability=1)
    hour = next(hours_in("train", GATE, ("north", "yard")))
    run = Harvest(store)
    for step, name in enumerate(run.cameras()):
        shoot(store, hour, doubtful(20 + step), camera=name)
        run.read(name)
    assert len(erase_pictures(store, ["gate"], since=hour, until=hour + MINUTE)) == 1
    with store.write() as session:
        assert session.scalars(select(Likeness.camera)).all() == ["yard"]
        assert session.scalars(select(CameraState.name).where(CameraState.scene.is_not(None))).all() == ["yard"]
        session.add(Erasure(camera="gate", until=max(hour, TEST) + 60 * MINUTE))
    shoot(store, hour + MINUTE, doubtful(25)), shoot(store, TEST, seed=9)
    harvest(store)
    assert [frame.camera for frame in rows(store)] == ["yard"] and len(list(store.frames.root.rglob("*.jpg"))) == 1
