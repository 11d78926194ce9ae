from pipeline.core.detections import Detections
from pipeline.labeling import client
from pipeline.services.addresses import endpoint
from pipeline.simulation.annotator import annotate
from tests.support.labeling import GUESS, HEAD_BOX, Desk, regions


def test_it_labels_each_open_task_once_under_a_simulated_login(store, servers, monkeypatch):
    monkeypatch.setattr(client, "BATCH", 2)
    desk = Desk(store, endpoint(servers, "label-studio"))
    (by_hand, first), (_, second), (empty, _), *others = desk.queue(5)
    desk.submit(first, regions(GUESS))
    desk.submit(second, [], was_cancelled=True)

    def truth(data):
        return Detections.of() if data["frame"] == empty else HEAD_BOX

    assert annotate(store, desk.server, truth) == 3
    others += desk.queue()
    assert annotate(store, desk.server, truth) == 1
    assert desk.sync() == {"labelled": 5, "skipped": 1}
    labels = desk.labels()
    assert labels.pop(by_hand).author == desk.server.username
    assert all(label.author.startswith("simulated-annotator") for label in labels.values())
    expected = {empty: []} | {frame: HEAD_BOX.to_rows() for frame, _ in others}
    assert {frame: label.boxes for frame, label in labels.items()} == expected
