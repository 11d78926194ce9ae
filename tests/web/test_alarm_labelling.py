"""A marked alarm's trip through a real Label Studio."""

from pipeline.cameras.inventory import Entry, edit_camera
from pipeline.core.detections import Detections
from pipeline.core.images import decode_image
from pipeline.labeling.model_checks import pre_draw
from pipeline.labeling.queue import queue_frames
from pipeline.labeling.regions import to_regions
from pipeline.services.addresses import endpoint
from tests.support.labeling import Desk, add_frame


def test_a_marked_alarm_is_the_next_task_masked_and_without_its_mark_and_comes_back_labelled(console, servers):
    store, engineer = console.store, console.log_in("engineer")
    desk = Desk(store, endpoint(servers, "label-studio"))
    add_frame(store, hardness=0.9)
    queue_frames(store, desk.server)
    alarms = console.alarm(), console.alarm("test", seed=1)
    edit_camera(store.workspace, Entry("gate", masks=[[(0, 0), (0.5, 0), (0.5, 1), (0, 1)]]))
    for alarm in alarms:
        assert engineer.submit(f"/alarms/{alarm}/mark", genuine=False).is_redirect

    assert pre_draw(store, desk.server) == queue_frames(store, desk.server)["queued"] == 1
    task = desk.next_task()
    assert (task["data"]["reason"], "false" in str(task["data"]).lower()) == ("Raised an alarm on a device.", False)
    picture = desk.http.get(task["data"]["image"]).raise_for_status().content
    assert decode_image(picture)[200, [100, 500], 0].tolist() == [0, 100]

    desk.submit(task["id"], to_regions(Detections.of([[600, 0, 640, 40]], ["helmet"]), 640, 360), lead_time=30)
    desk.sync()
    assert [box["label"] for box in desk.labels()[task["data"]["frame"]].boxes] == ["helmet"]
    engineer.submit(f"/alarms/{alarms[0]}/mark", genuine=True)
    assert queue_frames(store, desk.server)["queued"] == 0
