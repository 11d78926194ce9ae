"""The whole agent, with its threads."""

import socket
import threading
from contextlib import contextmanager, suppress
from urllib.parse import quote

import av
import httpx
import pytest
from PIL import Image

from pipeline.app.alarms import list_alarms, media_path
from pipeline.app.assignments import assign
from pipeline.cameras.inventory import Entry, add_cameras
from pipeline.cameras.readers import Source
from pipeline.core.errors import UserError
from pipeline.core.messages import Token
from pipeline.core.workspace import Workspace
from pipeline.edge.agent import Agent
from pipeline.edge.outlets import Outlets
from pipeline.edge.state import DeviceFolder
from pipeline.release.devices import device_states
from pipeline.store.store import Store
from tests.support.bundles import scene
from tests.support.devices import webhook_receiver
from tests.support.releases import wait_for
from tests.support.rtsp import PASSWORD, USERNAME, free_port, rtsp_server


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for column in range(3):
        Image.fromarray(scene(("head", column, 1, 1.0), ("helmet", 6, 3, 1.0))[0]).save(folder / f"{column}.png")
    return folder


@pytest.fixture
def agent(tmp_path, photos):
    """Run an agent inside `with`, which gives the lines that it emits."""

    @contextmanager
    def run(token=None, source=photos, emit=None, **more):
        lines, sources = [], [Source(str(source))] if source else []
        agent = Agent(tmp_path / "device", sources, emit or lines.append, token and Token.decode(token), 0.1, **more)
        (thread := threading.Thread(target=agent.run)).start()
        try:
            yield lines
        finally:
            agent.stop()
            thread.join()

    return run


def reported(hub, **expected):
    return wait_for(lambda: next((row for row in device_states(hub.store) if expected.items() <= row.items()), None))


def polls(hub):
    return [path for path, _ in hub.requests].count("/metadata/timestamp.json")


def test_folder_is_read_once_per_model_and_counts_are_per_model(hub, releases, agent):
    with agent(hub.token()) as lines:
        reported(hub, running=releases.starter.id, frames=3)
        model = releases.ship()
        assert reported(hub, running=model, frames=3, state="updated")["by_class"] == {"head": 3, "helmet": 3}
        seen = polls(hub)
        wait_for(lambda: polls(hub) > seen + 5)
    assert [line["model"] for line in lines[:3] + lines[-3:]] == [releases.starter.id] * 3 + [model] * 3
    assert [line["model"] for line in lines].count(model) == 3
    assert [len(line["alarms"]) for line in lines] == [1] + [0] * (len(lines) - 1)
    assert {row["label"]: row["box"] for row in lines[-1]["detections"]}["head"] == [64, 32, 96, 64]


def test_hub_that_hangs_does_not_delay_detection(hub, releases, agent):
    with agent(token := hub.token()) as lines:
        wait_for(lambda: lines)
    hub.stop()
    with socket.create_server(("127.0.0.1", hub.port)) as mute, agent(token) as lines:
        mute.settimeout(90)
        with mute.accept()[0]:
            wait_for(lambda: len(lines) == 3, seconds=15)  # less than a request takes to time out
        mute.close()
    assert lines[0]["model"] == releases.starter.id


def test_hub_that_is_down_at_the_first_start_is_waited_for(hub, agent, caplog):
    token = hub.token()
    hub.stop()
    with agent(token):
        wait_for(lambda: "no answer from the hub" in caplog.text)
        hub.start()
        reported(hub, state="updated", frames=3, problems=[])


def test_bad_release_is_reported_while_the_old_model_runs(hub, releases, agent):
    bundle = releases.bundle()
    hub.swap[f"/targets/{bundle.id}"] = b"tampered"
    with agent(hub.token()):
        reported(hub, state="updated")
        releases.ship(bundle=bundle)
        (problem,) = wait_for(lambda: reported(hub, state="lagging", running=releases.starter.id)["problems"])
    assert "does not match its signed" in problem


def test_damaged_stored_model_falls_back_and_is_fetched_again(hub, releases, agent, tmp_path):
    with agent(hub.token()):
        reported(hub, running=releases.starter.id)
        reported(hub, running=(model := releases.ship()))
    hub.stop()
    (tmp_path / "device" / "bundles" / model / "model.onnx").write_bytes(b"")
    with agent() as lines:
        assert wait_for(lambda: lines)[0]["model"] == releases.starter.id
        hub.start()
        wait_for(lambda: lines[-1]["model"] == model)


def test_local_rollback_reaches_a_running_agent_with_no_hub(hub, releases, agent, tmp_path):
    with agent(hub.token()) as lines:
        reported(hub, running=releases.starter.id)
        reported(hub, running=releases.ship(), frames=3)
        hub.stop()
        DeviceFolder(tmp_path / "device").roll_back()
        wait_for(lambda: lines[-1]["model"] == releases.starter.id)
        hub.start()
        reported(hub, state="pinned", running=releases.starter.id)


def test_second_agent_on_one_folder_is_refused(hub, agent, tmp_path):
    with agent(hub.token()) as lines:
        wait_for(lambda: lines)
        with pytest.raises(UserError, match="Another agent"):
            Agent(tmp_path / "device", [], print).run()


def test_dropped_stream_reconnects_and_its_password_shows_nowhere(hub, releases, agent, tmp_path, caplog):
    pictures = [scene(("head", 2, 1, 1.0))[0]]
    with rtsp_server(tmp_path) as server:
        camera = server.publish("gate", pictures)
        url = server.url("gate").replace("://", f"://{USERNAME}:{quote(PASSWORD, '')}@")
        with agent(hub.token(), url) as lines:
            wait_for(lambda: lines)
            camera.stop()
            problems = wait_for(lambda: device_states(hub.store)[0]["problems"])
            model = releases.ship()
            server.publish("gate", pictures)
            wait_for(lambda: lines[-1]["model"] == model)
            reported(hub, problems=[])
    assert lines[-1]["detections"][0]["label"] == "head"
    assert "/gate" in problems[0]
    assert PASSWORD[:2] not in f"{problems} {lines} {caplog.text}"


def test_assigned_camera_alarms_with_no_hub_and_the_hub_gets_it_all_later(hub, agent, tmp_path, monkeypatch):
    def health():
        with suppress(httpx.ConnectError):
            return local.get("/health")

    monkeypatch.setattr("pipeline.edge.agent.WAITING_LINES", 1)
    monkeypatch.setattr("pipeline.edge.agent.STOP_SECONDS", 0.5)
    address, root, pictures, unread = (
        ("127.0.0.1", free_port()),
        hub.store.workspace.root,
        [scene()[0]],
        threading.Event(),
    )
    local = httpx.Client(base_url="http://{}:{}".format(*address), trust_env=False)
    with rtsp_server(tmp_path) as server, webhook_receiver() as (webhook, accepted):
        server.publish("gate", pictures)
        with agent(hub.token(), source=None, metrics=address):
            wait_for(lambda: "fleet assign" in str(device_states(hub.store)[0]["problems"]))
            assert health().status_code == 503
            (root / "site.yaml").write_text((root / "site.yaml").read_text() + "\nedge: {clip_seconds: 0.5}\n")
            add_cameras(Workspace(root), [Entry('Gate "A"', "north", server.url("gate"), USERNAME, PASSWORD)])
            assign(Store(Workspace(root)), "gate-1", ['Gate "A"'])
            wait_for(lambda: health().is_success)
        hub.stop()

        outlets = Outlets.of(f"touch {tmp_path / 'siren'}", webhook, None)
        with agent(source=None, emit=lambda _: unread.wait(), outlets=outlets, metrics=address):
            wait_for(lambda: health() and health().is_success)
            pictures[0] = scene(("head", 2, 1, 1.0))[0]
            wait_for(lambda: accepted and (tmp_path / "siren").exists())
            wait_for(lambda: 'helmetloop_spool_items{kind="clip"} 1' in local.get("/metrics").text)
            assert 'alarms_total{camera="Gate \\"A\\"",outcome="raised"} 1' in local.get("/metrics").text
            assert PASSWORD[:2] not in local.get("/metrics").text + health().text
            unread.set()

    hub.start()
    with agent(source=None):
        [alarm] = wait_for(lambda: [row for row in list_alarms(hub.store) if row["clip"] and row["snapshot"]])
    assert [sent["id"] for _, sent in accepted] == [alarm["id"]]
    with av.open(media_path(hub.store, alarm["id"], "clip")) as clip:
        red = [frame.to_ndarray(format="rgb24")[48, 80, 0] > 200 for frame in clip.decode(video=0)]
    assert (red[0], red[-1]) == (False, True)
    assert (tmp_path / "device" / "orders.json").stat().st_mode & 0o77 == 0
