import socket
from dataclasses import replace
from datetime import timedelta

import pytest

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.labeling import client, sync
from pipeline.labeling.queue import queue_frames
from pipeline.labeling.status import queue_state
from pipeline.labeling.sync import sync_labels
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.frames import Annotation
from tests.support.labeling import GUESS, HEAD_BOX, regions


def test_a_submitted_label_arrives_once_and_an_edit_replaces_it(desk):
    [(frame, task)] = desk.queue()
    annotation = desk.submit(task, regions(HEAD_BOX))
    assert desk.sync() == {"labelled": 1}
    first = desk.labels()[frame]
    assert (first.boxes, first.covers, first.author) == (HEAD_BOX.to_rows(), ["helmet", "head"], desk.server.username)
    assert desk.sync() == {}
    assert desk.labels()[frame].updated_at == first.updated_at

    unsure = Detections.of([[10, 10, 30, 30]], ["unsure"])
    desk.call("PATCH", f"/api/annotations/{annotation}/", {"result": regions(unsure)})
    assert desk.sync() == {"edited": 1}
    assert (desk.labels()[frame].boxes, desk.labels()[frame].covers) == (unsure.to_rows(), ["helmet", "head"])


def test_a_skip_and_a_draft_give_no_label_and_an_empty_submission_does(desk):
    (skipped, first), (_, second), (empty, third) = desk.queue(3)
    desk.submit(first, regions(GUESS), was_cancelled=True)
    desk.call("POST", f"/api/tasks/{second}/drafts", {"result": regions(HEAD_BOX)})
    desk.submit(third, [])
    assert desk.sync() == {"labelled": 1, "skipped": 1}
    assert {frame: label.boxes for frame, label in desk.labels().items()} == {empty: []}
    assert queue_state(desk.store) == {"waiting": 1, "labelled": 1, "skipped": 1, "invalid": 0, "to_review": 0}
    assert queue_frames(desk.store, desk.server)["queued"] == 0

    desk.submit(first, regions(HEAD_BOX))
    desk.submit(first, regions(GUESS), was_cancelled=True)
    assert desk.sync() == {"labelled": 1}
    assert desk.labels()[skipped].boxes == HEAD_BOX.to_rows()


def test_deleting_an_annotation_withdraws_its_label_but_never_an_imported_one(desk):
    (_, first), (_, second), (imported, third) = desk.queue(3)
    annotations = [desk.submit(task, regions(HEAD_BOX)) for task in (first, second, third)]
    desk.sync()
    with desk.store.write() as session:
        session.merge(Annotation(frame_id=imported, boxes=[], covers=["head"], author="import:x", updated_at=now()))
    desk.call("DELETE", f"/api/annotations/{annotations[0]}/")
    in_bulk = {"selectedItems": {"all": False, "included": [second, third]}}
    desk.call("POST", f"/api/dm/actions?id=delete_tasks_annotations&project={desk.project}", in_bulk)
    assert desk.sync() == {"withdrawn": 2}
    assert desk.labels().keys() == {imported}
    assert queue_state(desk.store)["waiting"] == 3


def test_a_deleted_task_keeps_its_label_and_is_not_queued_again(desk):
    (labelled, first), (_, second) = desk.queue(2)
    desk.submit(first, regions(HEAD_BOX))
    desk.sync()
    for task in (first, second):
        desk.call("DELETE", f"/api/tasks/{task}/")
    assert desk.sync() == {}
    assert desk.labels().keys() == {labelled}
    assert queue_frames(desk.store, desk.server)["queued"] == 0
    assert queue_state(desk.store)["waiting"] == 0


def test_of_one_persons_annotations_the_latest_counts_and_a_disagreement_is_flagged(desk):
    [(frame, task)] = desk.queue()
    earlier = desk.submit(task, regions(GUESS))
    desk.submit(task, regions(HEAD_BOX))
    [problem] = desk.sync()["problems"]
    assert (problem["task"], "disagree" in problem["problem"]) == (task, True)
    assert desk.labels()[frame].boxes == HEAD_BOX.to_rows()

    nearly = Detections.of(HEAD_BOX.boxes + 2, HEAD_BOX.labels)
    desk.call("PATCH", f"/api/annotations/{earlier}/", {"result": regions(nearly)})
    assert desk.sync() == {"edited": 1}
    assert desk.labels()[frame].boxes == nearly.to_rows()


def test_a_rotated_box_is_enclosed_and_boxes_are_cut_to_the_frame(desk):
    [(frame, task)] = desk.queue()
    result = regions(Detections.of([[200, 100, 500, 200], [950, 450, 1100, 600], [5, 5, 5, 5]], ["head"] * 3))
    result[0]["value"]["rotation"] = 90
    desk.submit(task, result)
    desk.sync()
    assert [row["box"] for row in desk.labels()[frame].boxes] == [[100, 100, 200, 400], [950, 450, 1000, 500]]


def test_an_unknown_label_waits_for_its_class_and_other_frames_do_not_claim_to_cover_that(desk):
    (with_vest, first), (plain, second) = desk.queue(2)
    desk.submit(first, regions(Detections.of([[1, 1, 9, 9], [20, 20, 40, 40]], ["head", "vest"])))
    desk.submit(second, regions(HEAD_BOX))
    summary = desk.sync()
    assert (summary["labelled"], "'vest'" in summary["problems"][0]["problem"]) == (1, True)
    assert desk.labels().keys() == {plain}

    (desk.store.workspace.root / "params.yaml").write_text("classes: [helmet, head, vest]")
    desk.store = Store(Workspace(desk.store.workspace.root))
    assert desk.sync() == {"labelled": 1}
    assert ("vest" in desk.labels()[with_vest].covers, "vest" in desk.labels()[plain].covers) == (True, False)


def test_edits_during_a_sync_are_not_lost_and_unchanged_tasks_are_not_read_again(desk, monkeypatch):
    queued = desk.queue(5)
    tasks = [task for _, task in queued]
    annotations = [desk.submit(task, regions(GUESS)) for task in tasks]
    monkeypatch.setattr(sync, "OVERLAP", timedelta(0))
    monkeypatch.setattr(client, "READ_BATCH", 2)
    monkeypatch.setattr(client, "BATCH", 2)
    read, apply_all = [], sync.apply_tasks

    def edit_meanwhile(session, name, batch, *rest):
        if not read:  # the first task has been read, and the last has not
            for annotation in (annotations[0], annotations[-1]):
                desk.call("PATCH", f"/api/annotations/{annotation}/", {"result": regions(HEAD_BOX)})
        read.extend(task["id"] for task in batch)
        return apply_all(session, name, batch, *rest)

    monkeypatch.setattr(sync, "apply_tasks", edit_meanwhile)
    assert desk.sync() == {"labelled": 5}
    assert desk.sync() == {"edited": 1}
    assert desk.sync() == {}
    assert read == [*tasks, tasks[0]]
    assert [desk.labels()[frame].boxes[0]["label"] for frame, _ in queued] == ["head", *["helmet"] * 3, "head"]


def test_a_sync_with_no_new_annotation_lists_no_tasks(desk, monkeypatch):
    (_, first), _, _ = desk.queue(3)
    desk.submit(first, [])
    monkeypatch.setattr(sync, "OVERLAP", timedelta(0))
    desk.sync()
    desk.queue()
    listed, query_tasks = [], client.query_tasks

    def counted(*arguments, **limit):
        tasks, total = query_tasks(*arguments, **limit)
        listed.append(len(tasks))
        return tasks, total

    monkeypatch.setattr(client, "query_tasks", counted)
    assert desk.sync() == {}
    assert listed == [1, 1, 0, 0]  # the newest change, the highest id, and what changed


def test_an_outage_and_a_run_that_dies_halfway_lose_nothing(desk, monkeypatch):
    for _, task in desk.queue(3):
        desk.submit(task, regions(HEAD_BOX))
    with socket.socket() as closed, pytest.raises(UserError, match="nothing is lost"):
        closed.bind(("127.0.0.1", 0))
        sync_labels(desk.store, replace(desk.server, url=f"http://127.0.0.1:{closed.getsockname()[1]}"))

    changed_tasks = sync._changed_tasks

    def die_after_one_batch(*arguments):
        yield next(changed_tasks(*arguments))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(client, "READ_BATCH", 2)
        patch.setattr(sync, "_changed_tasks", die_after_one_batch)
        desk.sync()
    assert desk.sync() == {"labelled": 1}
    assert len(desk.labels()) == 3
