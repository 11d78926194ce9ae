from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import pytest

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.labeling import sending
from pipeline.labeling.project import open_project
from pipeline.labeling.queue import queue_frames
from pipeline.labeling.regions import from_regions
from pipeline.labeling.status import queue_state
from pipeline.services.addresses import endpoint
from pipeline.store.store import Store
from pipeline.store.tables.frames import Annotation
from tests.support.labeling import GUESS, HEAD_BOX, HEIGHT, WIDTH, Desk, add_frame, regions

AUDIT = {"origin": "audit", "split": "test", "hardness": None, "scored_by": None, "predictions": None}


def test_a_task_says_where_and_why_and_only_train_frames_are_pre_drawn(workspace, servers):
    (workspace.root / "site.yaml").write_text("plants: {north: {timezone: Asia/Shanghai}}")
    desk = Desk(Store(workspace), endpoint(servers, "label-studio"))
    train, test, labelled, lost = (add_frame(desk.store, split=split) for split in ("train", "test", "train", "train"))
    with desk.store.write() as session:
        session.add(Annotation(frame_id=labelled, boxes=[], covers=["head"], author="import:photos"))
    desk.store.frames.path(lost).unlink()

    assert queue_frames(desk.store, desk.server) == {"queued": 2, "pre_drawn": 1, "missing": 1}
    assert queue_frames(desk.store, desk.server)["queued"] == 0
    tasks = {task["data"]["frame"]: task for task in desk.tasks()}
    assert tasks.keys() == {train, test}
    assert tasks[test]["predictions"] == []
    assert from_regions(tasks[train]["predictions"][0]["result"], WIDTH, HEIGHT).boxes.tolist() == GUESS.boxes.tolist()
    assert tasks[train]["data"]["captured_at"] == "2026-03-01T04:30:00+00:00"
    assert tasks[train]["data"]["caption"] == "north · gate · 2026-03-01 12:30 CST · unsure of a head"
    assert queue_state(desk.store) == {"waiting": 2, "labelled": 0, "skipped": 0, "invalid": 0, "to_review": 0}


@pytest.mark.parametrize("route", ["local-files", "upload"])
def test_images_load_after_a_login_and_not_before(route, store, servers):
    desk = Desk(Store(servers) if route == "local-files" else store, endpoint(servers, "label-studio"))
    frames = [frame for frame, _ in desk.queue(3)]
    images = {task["data"]["frame"]: task["data"]["image"] for task in desk.tasks()}
    for frame in frames:
        assert images[frame].startswith(f"/data/{route}")
        assert desk.http.get(images[frame]).content == desk.store.frames.get(frame)
        assert httpx.get(desk.server.url + images[frame], trust_env=False).status_code == 401


def test_the_hardest_come_first_with_the_audit_among_them(desk, monkeypatch):
    monkeypatch.setattr(sending, "BATCH", 16)
    hard = [add_frame(desk.store, hardness=0.99 - rank / 1000) for rank in range(20)]
    audit = [add_frame(desk.store, **AUDIT) for _ in range(20)]
    queue_frames(desk.store, desk.server)
    order = [task["data"]["frame"] for task in desk.tasks()]
    assert [frame for frame in order if frame in hard] == hard
    assert 4 <= len(set(order[:20]) & set(audit)) <= 16

    drill = add_frame(desk.store, **AUDIT | {"origin": "drill", "predictions": GUESS.to_rows()})
    queue_frames(desk.store, desk.server)
    [view] = desk.call("GET", f"/api/dm/views/?project={desk.project}")
    assert desk.call("GET", f"/api/tasks/?view={view['id']}")["tasks"][0]["data"]["frame"] == drill
    shown = desk.next_task()
    assert (shown["data"]["frame"], shown["predictions"]) == (drill, [])


def test_a_stray_prediction_does_not_block_the_queue(desk):
    boxes = [[-5, -5, 333.33, 77.77], [666.67, 33.33, 1200, 700], [2000, 0, 2100, 50], [0, 0, 9, 9]]
    add_frame(desk.store, predictions=Detections.of(boxes, ["head", "head", "head", "vest"]).to_rows())
    queue_frames(desk.store, desk.server)
    drawn = from_regions(desk.tasks()[0]["predictions"][0]["result"], WIDTH, HEIGHT)
    assert drawn.boxes.tolist() == [[0, 0, 333.33, 77.77], [666.67, 33.33, 1000, 500]]


def test_a_run_that_dies_between_the_import_and_the_catalog_doubles_nothing(desk, monkeypatch):
    frames = [add_frame(desk.store) for _ in range(3)]

    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sending, "record_tasks", die)
        queue_frames(desk.store, desk.server)
    assert (len(desk.tasks()), queue_state(desk.store)["waiting"]) == (3, 0)

    frames.append(add_frame(desk.store))
    assert queue_frames(desk.store, desk.server)["queued"] == 1
    assert sorted(task["data"]["frame"] for task in desk.tasks()) == sorted(frames)


def test_a_late_copy_of_a_task_is_removed_and_a_task_added_by_hand_is_left_alone(desk):
    [(_, task)] = desk.queue()
    by_hand = {"image": "/static/images/favicon.ico", "caption": "mine"}
    desk.call("POST", f"/api/projects/{desk.project}/import", [desk.tasks()[0]["data"], by_hand])
    desk.submit(task + 2, regions(HEAD_BOX))
    assert desk.sync() == {}
    assert [found["id"] for found in desk.tasks()] == [task, task + 2]


def test_two_first_runs_at_once_make_one_project_and_one_task_a_frame(store, servers):
    server = endpoint(servers, "label-studio")
    frames = [add_frame(store) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        summaries = list(pool.map(lambda _: queue_frames(store, server), range(2)))
    assert sorted(summary["queued"] for summary in summaries) == [0, 3]
    assert sorted(task["data"]["frame"] for task in Desk(store, server).tasks()) == sorted(frames)


def test_a_renamed_project_is_kept_and_a_deleted_one_is_made_again(desk):
    (done, task), (open_frame, _) = desk.queue(2)
    desk.submit(task, regions(HEAD_BOX))
    desk.call("PATCH", f"/api/projects/{desk.project}/", {"title": "Our helmets"})
    assert desk.sync() == {"labelled": 1}

    desk.call("DELETE", f"/api/projects/{desk.project}/")
    assert queue_frames(desk.store, desk.server)["queued"] == 1
    assert [task["data"]["frame"] for task in Desk(desk.store, desk.server).tasks()] == [open_frame]
    assert desk.labels().keys() == {done}


def test_the_project_follows_the_classes_and_keeps_one_that_was_dropped(desk):
    [(_, task)] = desk.queue()
    desk.submit(task, regions(GUESS))
    (desk.store.workspace.root / "params.yaml").write_text("classes: [head, vest]")
    assert open_project(Store(Workspace(desk.store.workspace.root)), desk.server)[1] == desk.project
    offered = desk.call("GET", f"/api/projects/{desk.project}/")["parsed_label_config"]["label"]["labels_attrs"]
    hotkeys = {name: label["hotkey"] for name, label in offered.items()}
    assert hotkeys == {"head": "1", "vest": "2", "helmet": "3", "unsure": "0"}


def test_a_personal_access_token_works(desk):
    personal = replace(desk.server, token=desk.call("POST", "/api/token/")["token"])
    add_frame(desk.store)
    assert queue_frames(desk.store, personal)["queued"] == 1


@pytest.mark.parametrize(("token", "cause"), [(None, "needs a token"), ("wrong-token", "refuses the token")])
def test_a_bad_token_is_named_with_its_fix(desk, token, cause):
    with pytest.raises(UserError, match=f"{cause}.*LABEL_STUDIO_API_KEY"):
        queue_frames(desk.store, replace(desk.server, token=token, files=None))
