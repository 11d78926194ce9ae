import pytest

from pipeline.labeling import sending
from pipeline.labeling import withdraw as withdrawing
from pipeline.labeling.queue import queue_frames
from pipeline.labeling.review import queue_reviews
from pipeline.labeling.withdraw import withdraw, withdraw_unwanted
from pipeline.store.tables.frames import Frame
from pipeline.store.tables.labeling import REVIEW
from tests.support.labeling import GUESS, HEAD_BOX, Desk, add_frame, regions


def test_expiry_spares_a_frame_that_is_labelled_up_to_the_last_moment(desk, monkeypatch):
    (unsynced, first), (late, second), (expired, _), (bystander, _) = desk.queue(4)
    images = {task["data"]["frame"]: task["data"]["image"] for task in desk.tasks()}
    never_queued = add_frame(desk.store)
    desk.submit(first, regions(HEAD_BOX))
    remove_tasks = withdrawing.remove_tasks

    def submit_after_the_sync(*arguments, **options):
        desk.submit(second, regions(HEAD_BOX))
        return remove_tasks(*arguments, **options)

    monkeypatch.setattr(withdrawing, "remove_tasks", submit_after_the_sync)
    result = withdraw(desk.store, desk.server, [unsynced, late, expired, never_queued])
    assert (result.frames, result.tasks) == ({expired, never_queued}, 1)
    assert result.left_on_disk == [images[expired].removeprefix("/data/")]
    assert {frame for frame, image in images.items() if desk.http.get(image).is_success} == {unsynced, late, bystander}
    assert queue_frames(desk.store, desk.server)["queued"] == 0
    desk.sync()
    assert (desk.labels().keys(), len(desk.tasks())) == ({unsynced, late}, 3)


def test_erasure_takes_a_frame_from_both_projects_and_finds_a_killed_runs_uploads(desk, monkeypatch):
    [(reviewed, task)] = desk.queue()
    desk.submit(task, regions(GUESS), lead_time=0.5)
    desk.sync()
    queue_reviews(desk.store, desk.server)
    orphan = add_frame(desk.store)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(sending, "_task", None)  # after the upload, before the import
        queue_frames(desk.store, desk.server)

    result = withdraw(desk.store, desk.server, [reviewed, orphan], force=True)
    assert (result.frames, result.tasks, len(result.left_on_disk)) == ({reviewed, orphan}, 2, 3)
    assert (queue_frames(desk.store, desk.server)["queued"], queue_reviews(desk.store, desk.server)) == (0, 0)
    assert desk.tasks() == Desk(desk.store, desk.server, REVIEW).tasks() == []

    desk.queue()
    assert len(desk.call("GET", f"/api/dm/views/?project={desk.project}")) == 1


def test_an_evicted_frame_loses_its_task_or_never_gets_one(desk):
    (evicted, _), (kept, _) = desk.queue(2)
    add_frame(desk.store, standing="withheld")
    with desk.store.write() as session:
        session.get(Frame, evicted).standing = "evicted"
    assert (withdraw_unwanted(desk.store, desk.server), withdraw_unwanted(desk.store, desk.server)) == (1, 0)
    queue_frames(desk.store, desk.server)
    assert [task["data"]["frame"] for task in desk.tasks()] == [kept]
