import json
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from pipeline.cameras.sources import password_key
from pipeline.cli.drill import app
from pipeline.core.errors import UserError
from pipeline.core.splits import drill_split
from pipeline.mining.champions import Champions
from pipeline.mining.drills import record_drill
from pipeline.mining.status import evidence
from pipeline.store.tables.base import now
from pipeline.store.tables.datasets import VersionedFrame
from pipeline.store.tables.labeling import PROJECT, LabelProject, LabelTask
from tests.support.bundles import scene
from tests.support.footage import write_video
from tests.support.harvest import GATE, MINUTE, TRAIN, doubtful, harvest, label, rows, set_camera, shoot
from tests.support.rtsp import PASSWORD, USERNAME, rtsp_server

TEST_EVENTS = [name for name in "abcdefgh" if drill_split(f"north/drill/{name}") == "test"]


def walk(seconds, first=0):
    return [scene(doubtful(first + step // 5), seed=step)[0] for step in range(5 * seconds)]


def between(start, end):
    return {"start": start.isoformat(), "end": end.isoformat()}


def test_a_time_range_is_cut_from_a_cameras_recordings_unscored_and_outside_the_budget(site, monkeypatch):
    store = site(timezone="Asia/Shanghai", daily_budget=1)
    monkeypatch.setattr(Champions, "score", lambda *_: pytest.fail("a drill was scored"))
    monkeypatch.chdir(store.workspace.root)
    for part in range(2):
        write_video(store.workspace.root / "gate" / f"20250301_1405{part}0.mp4", walk(10, 10 * part))
    command = ["gate", "--from", "2025/3/1 2:05:06 pm", "--to", "14:05:14", "--frames", "4", "--json"]
    first, again = (json.loads(CliRunner().invoke(app, command).stdout) for _ in range(2))
    assert (first["added"], again["added"], again["event"]) == (5, 0, first["event"])
    said = CliRunner().invoke(app, command[:-1]).stdout
    assert "Left out 5" in said and "run label" not in said
    assert [f"{frame.captured_at:%H:%M:%S}" for frame in rows(store)] == [f"06:05:{s:02}" for s in range(6, 15, 2)]
    [kind] = {(one.origin, one.group, one.split, one.predictions, one.hardness) for one in rows(store)}
    assert kind == ("drill", "north/drill/2025-03-01T06:05Z", drill_split(kind[1]), None, None)


def test_recordings_are_split_by_event_and_counted_as_evidence_by_plant(site, tmp_path):
    store = site([GATE, ("south", "dock")])
    sources = [("1400", {"camera": "gate"}, 0), ("1410", {"plant": "north"}, 1), ("1600", {"camera": "gate"}, 1)]
    events = []
    for number, (time, source, name) in enumerate(sources):
        path = write_video(tmp_path / f"20250301_{time}00.mp4", walk(3, 3 * number), gop=250)
        events.append(record_drill(store, recording=path, event=TEST_EVENTS[name], **source)["event"])
    assert events == [TEST_EVENTS[0], TEST_EVENTS[0], TEST_EVENTS[1]], "ten minutes on, it is the same people"
    assert len(rows(store)) == 9, "one keyframe must not mean one frame"
    label(store, *rows(store)[1:], heads=2)
    found = evidence(store)
    assert found["plants"] == [
        {"plant": "north", "heads": 16, "groups": 2, "groups_needed": 3, "unlabelled": 1},
        {"plant": "south", "heads": 0, "groups": 0, "groups_needed": 3, "unlabelled": 0},
    ]
    assert (found["groups"], found["groups_needed"]) == (2, 10)
    with store.write() as session:
        session.add(LabelProject(name=PROJECT, title="", classes=[]))
        session.flush()
        session.add(LabelTask(project=PROJECT, id=1, frame_id=rows(store)[0].id, state="skipped"))
    assert evidence(store)["unlabelled"] == 0, "nobody is offered a skipped frame again"


def test_a_drill_takes_its_time_away_from_the_harvest_before_and_after(site):
    store = site()
    for minute in (20, 21, 50):
        shoot(store, TRAIN + minute * MINUTE, doubtful(minute))
    assert harvest(store)["hard"] == 3
    done = record_drill(store, camera="gate", **between(TRAIN + 20 * MINUTE, TRAIN + 30 * MINUTE))
    assert (done["added"], done["withheld"]) == (2, 2) and done["split"] != "train"
    assert [frame.standing for frame in rows(store) if frame.origin == "hard"] == ["withheld", "withheld", "queued"]
    shoot(store, TRAIN + 33 * MINUTE, doubtful(33))
    assert harvest(store)["hard"] == 0


def test_an_event_that_a_model_may_have_learnt_is_no_evidence(site):
    store = site([GATE, ("north", "yard")])
    shoot(store, TRAIN, doubtful(20))
    harvest(store)
    with store.write() as session:
        session.add(VersionedFrame(frame_id=rows(store)[0].id))
    shoot(store, TRAIN + MINUTE, doubtful(21))
    done = record_drill(store, camera="gate", **between(TRAIN, TRAIN + 2 * MINUTE))
    assert (done["split"], done["added"], done["withheld"]) == ("train", 1, 0)


def test_a_live_camera_is_recorded_from_now(site, tmp_path):
    with rtsp_server(tmp_path) as server:
        server.publish("gate", walk(2))
        store = set_camera(site(), url=server.url("gate"), username=USERNAME)
        store.workspace.secrets.update({password_key("gate"): PASSWORD})
        with pytest.raises(UserError, match="has no past"):
            record_drill(store, camera="gate", **between(now() - 9 * MINUTE, now() - MINUTE))
        done = record_drill(store, camera="gate", **between(now(), now() + timedelta(seconds=4)))
    assert 1 <= done["added"] == len(rows(store)) <= 5


def test_a_mistake_is_named_and_withholds_nothing(site, tmp_path):
    store = site()
    shoot(store, TRAIN, doubtful(20))
    (tmp_path / "notes.mp4").write_text("no video")
    for request, words in [
        ({}, "Name the camera"),
        ({"camera": "gate"}, "Say when"),
        ({"camera": "gate", "start": "23:50", "end": "00:10"}, "passes midnight"),
        ({"camera": "gate", **between(TRAIN, TRAIN + 200 * MINUTE)}, "2 hours at most"),
        ({"camera": "gate", **between(TRAIN + MINUTE, TRAIN + 2 * MINUTE)}, "no footage of that time"),
        ({"camera": "gate", "recording": tmp_path / "notes.mp4"}, "can be read"),
        ({"camera": "gate", "recording": tmp_path / "gone.mp4"}, "no such file"),
        ({"plant": "west", "recording": tmp_path}, "No plant"),
    ]:
        with pytest.raises(UserError, match=words):
            record_drill(store, **request)
    assert harvest(store)["hard"] == 1
