"""Live cameras, against a real RTSP server."""

import logging
import socket
import threading
import time
import traceback
from contextlib import closing
from itertools import islice
from urllib.parse import quote

import numpy as np
import pytest

from pipeline.cameras.check import check_cameras
from pipeline.cameras.inventory import Entry, add_cameras
from pipeline.cameras.readers import CameraError, Source, open_frames
from pipeline.cameras.video import stream_frames
from pipeline.core.detections import HEAD
from pipeline.mining.harvest import Harvest
from pipeline.mining.status import camera_states
from pipeline.store.store import Store
from tests.support.bundles import scene
from tests.support.rtsp import PASSWORD, USERNAME, free_port, rtsp_server

PICTURE = scene((HEAD, 2, 2, 1.0))[0]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with rtsp_server(tmp_path_factory.mktemp("rtsp")) as server:
        server.publish("h264", [PICTURE])
        yield server


def login(server, path, **options):
    return Source(server.url(path), USERNAME, PASSWORD, **options)


def take(frames, count):
    with closing(frames):
        return list(islice(frames, count))


def is_whole(frame):
    return np.abs(frame.pixels[70:90, 70:90] - np.array([255, 0, 0])).mean() < 15


@pytest.mark.parametrize("place", ["apart", "in the address", "in the address, unescaped"])
def test_a_password_with_url_characters_connects(server, place):
    typed = {"in the address": quote(PASSWORD, ""), "in the address, unescaped": PASSWORD.replace("%", "%25")}
    url = server.url("h264").replace("//", f"//{USERNAME}:{typed.get(place)}@")
    frames = take(open_frames(login(server, "h264") if place == "apart" else Source(url)), 3)
    assert [(frame.index, frame.source) for frame in frames] == [(index, server.url("h264")) for index in range(3)]
    assert all(map(is_whole, frames))


@pytest.mark.parametrize("state", ["wrong password", "not found", "refused"])
def test_a_failure_names_its_cause_and_never_the_password(server, state, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    source = {
        "wrong password": Source(server.url("h264"), USERNAME, PASSWORD + "!"),
        "not found": login(server, "nowhere"),
        "refused": Source(f"rtsp://{USERNAME}:{PASSWORD}@127.0.0.1:{free_port()}/main"),
    }[state]
    with pytest.raises(CameraError) as caught:
        next(open_frames(source))
    assert caught.value.state == state
    assert caught.value.__context__ is None and caught.value.__cause__ is None
    shown = [*traceback.format_exception(caught.value), repr(source), caplog.text, *capfd.readouterr()]
    assert "s3" not in "".join(shown) and "et/" not in str(caught.value)


def test_h265_joined_between_keyframes_gives_no_grey_frame(server):
    server.publish("h265", [PICTURE], "libx265", gop=15)
    time.sleep(0.3)
    assert all(map(is_whole, take(open_frames(login(server, "h265")), 5)))
    assert all(map(is_whole, take(stream_frames(login(server, "h265"), keyframes_only=True), 2)))


def test_a_stream_that_stalls_ends_at_its_deadline_even_after_a_reconnect(server):
    publisher = server.publish("stalls", [PICTURE])
    threads = threading.active_count()
    frames = open_frames(login(server, "stalls", timeout=3))
    next(frames)
    publisher.flowing.clear()
    for attempt in (frames, open_frames(login(server, "stalls", timeout=1))):
        started = time.monotonic()
        with pytest.raises(CameraError) as caught:
            list(attempt)
        assert caught.value.state == "stalled" and time.monotonic() - started < 15
    deadline = time.monotonic() + 30
    while threading.active_count() > threads:
        assert time.monotonic() < deadline, "a reader's thread outlived its stream"
        time.sleep(0.05)


def test_a_stream_that_ends_is_an_error_and_not_an_end_of_file(server):
    publisher = server.publish("ends", [PICTURE])
    frames = open_frames(login(server, "ends"))
    next(frames)
    publisher.stop()
    with pytest.raises(CameraError) as caught:
        list(frames)
    assert caught.value.state == "disconnected"


def test_dead_cameras_neither_delay_nor_fail_the_rest(server, workspace):
    (workspace.root / "site.yaml").write_text("harvest: {watch_seconds: 1, audit_probability: 1, min_hardness: 0}\n")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        urls = {
            "silent": f"rtsp://127.0.0.1:{silent.getsockname()[1]}/main",
            "off": f"rtsp://127.0.0.1:{free_port()}/main",
            "good": server.url("h264"),
        }
        add_cameras(workspace, [Entry(name, "north", url, USERNAME, PASSWORD) for name, url in urls.items()])
        checked = check_cameras(workspace, ["silent", "off"], timeout=1) + check_cameras(workspace, ["good"])
        assert [(row["state"], row["width"]) for row in checked] == [("stalled", None), ("refused", None), ("ok", 320)]

        store = Store(workspace)
        harvest = Harvest(store)
        waiting = threading.Thread(target=harvest.read, args=["silent"])
        waiting.start()
        harvest.read("off")
        assert harvest.read("good")["examined"] >= 2
        assert waiting.is_alive()
    waiting.join()
    summary = harvest.select()
    assert summary["harvested"] >= 1
    assert [failure["camera"] for failure in summary["failed"]] == ["off", "silent"]
    assert [row["state"] for row in camera_states(store)][1:] == ["refused", "ok"]
    stored = [path for path in workspace.root.rglob("*") if path.is_file() and path.name != "secrets.json"]
    assert not any(form.encode() in path.read_bytes() for path in stored for form in (PASSWORD, quote(PASSWORD, "")))
