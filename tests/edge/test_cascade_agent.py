"""The cascade in the whole agent: a signed matcher from the hub, and two live cameras."""

import threading

from pipeline.app.alarms import list_alarms
from pipeline.app.assignments import assign
from pipeline.cameras.inventory import Entry, add_cameras
from pipeline.core.detections import HEAD, HELMET
from pipeline.core.messages import Token
from pipeline.core.workspace import Workspace
from pipeline.edge.agent import Agent
from pipeline.store.store import Store
from tests.support.matchers import BLUE, YELLOW, cascade_bundle, dressed
from tests.support.releases import wait_for
from tests.support.rtsp import PASSWORD, USERNAME, rtsp_server


def test_a_doubtful_worker_alarms_only_once_the_other_view_stops_vouching(hub, releases, tmp_path):
    model, lines = releases.ship(bundle=cascade_bundle(tmp_path / "cascade")), []

    def showing(camera, label):
        seen = [line for line in lines if line["camera"] == camera]
        return [line for line in seen if label in [row["label"] for row in line["detections"]]]

    with rtsp_server(tmp_path) as server:
        front, side = server.publish("front", [dressed()]), server.publish("side", [dressed((HELMET, 0.95, BLUE))])
        shared = {"plant": "north", "username": USERNAME, "password": PASSWORD, "area": "hall", "cascade": True}
        add_cameras(
            hub.store.workspace, [Entry(name=name, url=server.url(name), **shared) for name in ("front", "side")]
        )
        token, store = Token.decode(hub.token()), Store(Workspace(hub.store.workspace.root))
        assign(store, "gate-1", ["front", "side"])
        agent = Agent(tmp_path / "device", [], lines.append, token, poll_seconds=0.1)
        (thread := threading.Thread(target=agent.run)).start()
        try:
            wait_for(lambda: len(showing("side", HELMET)) >= 3)
            front.pictures = [dressed((HEAD, 0.62, BLUE))]
            wait_for(lambda: len(showing("front", HEAD)) >= 4)
            assert not any(line["alarms"] for line in lines)

            side.pictures = [dressed((HELMET, 0.95, YELLOW))]
            [alarm] = wait_for(lambda: list_alarms(store))
        finally:
            agent.stop()
            thread.join()
    assert (alarm["camera"], alarm["model"]) == ("front", model)
