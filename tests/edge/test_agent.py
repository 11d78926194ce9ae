"""The whole agent, with its threads."""

import socket
import threading
from contextlib import contextmanager
from urllib.parse import quote

import pytest
from PIL import Image

from pipeline.cameras.readers import Source
from pipeline.core.errors import UserError
from pipeline.core.messages import Token
from pipeline.edge.agent import Agent
from pipeline.edge.state import DeviceFolder
from pipeline.release.devices import device_states
from tests.support.bundles import scene
from tests.support.releases import wait_for
from tests.support.rtsp import PASSWORD, USERNAME, rtsp_server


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
    def run(token=None, source=photos, on_line=lambda _: None):
        lines = []

        def emit(line):
            lines.append(line)
            on_line(line)

        agent = Agent(tmp_path / "device", [Source(str(source))], emit, token and Token.decode(token), 0.1, 1)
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
    assert [line["model"] for line in lines] == [releases.starter.id] * 3 + [model] * 3
    assert {row["label"]: row["box"] for row in lines[-1]["detections"]}["head"] == [64, 32, 96, 64]


def test_swap_in_the_middle_of_a_frame_leaves_that_frame_to_the_old_model(hub, releases, agent):
    swapped = threading.Event()
    with agent(hub.token(), on_line=lambda _: swapped.wait(90)) as lines:
        wait_for(lambda: lines)
        model = releases.ship()
        reported(hub, running=model, frames=0)
        swapped.set()
        reported(hub, running=model, frames=3)
    assert [line["model"] for line in lines] == [releases.starter.id] + [model] * 3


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
