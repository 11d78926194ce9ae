from pipeline.core.detections import Detections
from pipeline.labeling.annotators import list_annotators
from pipeline.labeling.model_checks import check_labels, pre_draw
from pipeline.labeling.queue import queue_frames
from pipeline.labeling.regions import from_regions
from pipeline.labeling.review import ask_second_opinions, queue_reviews
from pipeline.labeling.status import labellers, queue_state
from pipeline.store.tables.frames import Annotation, Frame
from pipeline.store.tables.labeling import REVIEW
from pipeline.store.tables.models import Fleet
from tests.support.bundles import colour_bundle, scene
from tests.support.labeling import GUESS, HEAD_BOX, Desk, add_frame, configure, regions

BOXES = [[100, 50, 200, 150], [300, 100, 350, 175]]


def shown_labels(task):
    return [region["value"]["rectanglelabels"][0] for shown in task["predictions"] for region in shown["result"]]


def crown(store, folder, gain=1.0):
    """Make a new model the champion."""
    bundle = colour_bundle(folder, gain)
    store.add_model(bundle, folder / "manifest.json")
    with store.write() as session:
        session.get(Fleet, "default").champion = bundle.id


def test_two_people_label_a_frame_blind_and_a_reviewer_settles_where_they_differ(desk, colleague):
    store = desk.store = configure(desk.store, double_share=1)
    other = Desk(store, desk.server, token=colleague["token"])
    frame = add_frame(store, split="test")
    queue_frames(store, desk.server)
    task = other.next_task()["id"]
    other.submit(task, regions(Detections.of(BOXES, ["helmet", "helmet"])))
    desk.sync()
    assert desk.next_task() is None
    desk.call("POST", "/api/users/", {"email": f"second-{desk.project}@localhost", "username": "second"})
    assert (ask_second_opinions(store, desk.server), ask_second_opinions(store, desk.server)) == (1, 0)
    assert other.next_task() is None
    again = desk.next_task()
    assert (again["id"], again["annotations"], again["predictions"]) == (task, [], [])

    right = Detections.of(BOXES, ["helmet", "head"])
    annotation = desk.submit(task, regions(right))
    assert "disagree" in desk.sync()["problems"][0]["problem"]
    assert [box["label"] for box in desk.labels()[frame].boxes] == ["helmet", "unsure"]
    assert (queue_reviews(store, desk.server), queue_reviews(store, desk.server)) == (1, 0)
    reviewer = Desk(store, desk.server, REVIEW)
    doubted = reviewer.next_task()
    assert (shown_labels(doubted), queue_state(store)["to_review"]) == (["helmet", "unsure"], 1)

    reviewer.submit(doubted["id"], regions(right))
    assert desk.sync() == {"reviewed": 1}
    assert (desk.labels()[frame].boxes, queue_state(store)["to_review"]) == (right.to_rows(), 0)
    who = labellers(store, frame)
    assert (who["annotators"], who["reviewer"]) == ([colleague["login"], desk.server.username], desk.server.username)
    people = {person.pop("login"): person for person in list_annotators(store, desk.server)}
    figures = {"active": True, "frames": 1, "doubled": 1, "agreement": 0.5, "rushed": 0, "reviewed": 1}
    assert people[colleague["login"]] == figures | {"overruled": 1}
    assert people[desk.server.username] == figures | {"overruled": 0}

    # A later edit neither overrules the reviewer nor is lost.
    desk.call("PATCH", f"/api/annotations/{annotation}/", {"result": regions(HEAD_BOX)})
    assert desk.sync() == {}
    assert (queue_reviews(store, desk.server), desk.labels()[frame].boxes) == (1, right.to_rows())
    assert [shown_labels(task) for task in reviewer.tasks()] == [["unsure", "head"]]


def test_the_hash_picks_the_share_that_is_doubled(desk, colleague):
    desk.store = configure(desk.store, double_share=0.5)
    queued, other = desk.queue(6), Desk(desk.store, desk.server, token=colleague["token"])
    for number, (_, task) in enumerate(queued):
        (desk if number % 2 else other).submit(task, [])
    desk.sync()
    ask_second_opinions(desk.store, desk.server)
    assert [task["overlap"] for task in desk.tasks()] == [2 if frame < "8" else 1 for frame, _ in queued]
    assert desk.sync() == {}


def test_boxes_accepted_too_fast_go_to_review_until_they_are_corrected(desk):
    (rushed, first), (_, careful), (_, changed) = desk.queue(3)
    annotation = desk.submit(first, regions(GUESS), lead_time=0.8)
    desk.submit(careful, regions(GUESS), lead_time=4)
    desk.submit(changed, regions(HEAD_BOX), lead_time=0.8)
    assert desk.sync() == {"labelled": 3}
    queue_reviews(desk.store, desk.server)
    reviewer = Desk(desk.store, desk.server, REVIEW)
    assert [(task["data"]["frame"], shown_labels(task)) for task in reviewer.tasks()] == [(rushed, ["helmet"])]

    desk.call("PATCH", f"/api/annotations/{annotation}/", {"result": regions(HEAD_BOX), "lead_time": 9})
    desk.sync()
    assert (queue_reviews(desk.store, desk.server), reviewer.tasks()) == (0, [])
    assert queue_state(desk.store)["to_review"] == 0


def test_a_later_champion_doubts_train_labels_only_and_changes_none(desk, tmp_path):
    store = desk.store = configure(desk.store, max_reviews=1)

    def labelled(split, label, seed):
        pixels, truth = scene(("head", 2, 2, 1.0), seed=seed)
        frame = add_frame(store, pixels, split=split, camera=None)
        with store.write() as session:
            boxes = Detections.of(truth.boxes, [label]).to_rows()
            session.add(Annotation(frame_id=frame, boxes=boxes, covers=["helmet", "head"], author="import:photos"))
        return frame

    kinds = [("train", "helmet"), ("train", "helmet"), ("val", "helmet"), ("test", "helmet"), ("train", "head")]
    older, newer, *_ = (labelled(*kind, seed) for seed, kind in enumerate(kinds))
    assert check_labels(store) == {"checked": 0, "contradicted": 0}
    crown(store, tmp_path / "model")
    labelled("train", "helmet", seed=9)
    assert check_labels(store) == {"checked": 2, "contradicted": 1}
    assert check_labels(store)["checked"] == 0
    queue_reviews(store, desk.server)
    reviewer = Desk(store, desk.server, REVIEW)
    [task] = reviewer.tasks()
    assert (task["data"]["frame"], shown_labels(task)) == (newer, ["unsure"])
    assert desk.labels()[newer].boxes[0]["label"] == "helmet"

    reviewer.submit(task["id"], [], was_cancelled=True)
    desk.sync()
    assert check_labels(store) == {"checked": 1, "contradicted": 1}
    queue_reviews(store, desk.server)
    assert [task["data"]["frame"] for task in reviewer.tasks()] == [newer, older]
    assert desk.labels()[newer].author == "import:photos"


def test_waiting_train_tasks_get_each_new_champions_boxes(desk, tmp_path):
    pictures = [scene(("head", 2, 2, 1.0), seed=seed) for seed in range(3)]
    starter = desk.store.champion("default")
    add_frame(desk.store, pictures[0][0], scored_by=starter, hardness=0.9)
    add_frame(desk.store, pictures[1][0], scored_by=starter, predictions=[])
    test = add_frame(desk.store, pictures[2][0], split="test", scored_by=None, predictions=None)
    queue_frames(desk.store, desk.server)
    assert pre_draw(desk.store, desk.server) == 0
    before = desk.next_task()["predictions"][0]["id"]

    crown(desk.store, tmp_path / "model")
    add_frame(desk.store, scene(("helmet", 1, 1, 1.0))[0], origin="import", scored_by=None, predictions=None)
    assert (pre_draw(desk.store, desk.server), pre_draw(desk.store, desk.server)) == (3, 0)
    queue_frames(desk.store, desk.server)
    assert sorted(map(shown_labels, desk.tasks())) == [[], ["head"], ["head"], ["helmet"]]
    [shown] = desk.next_task()["predictions"]
    assert (shown["id"], from_regions(shown["result"], 320, 192).to_rows()) == (before, pictures[0][1].to_rows())
    with desk.store.read() as session:
        assert session.get(Frame, test).predictions is None
