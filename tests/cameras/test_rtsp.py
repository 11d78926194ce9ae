"""Live cameras, against a real RTSP server."""

import logging
import socket
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice
from urllib.parse import quote

import numpy as np
import pytest

from pipeline.app.camera_check import check_cameras
from pipeline.cameras.inventory import Entry, add_cameras
from pipeline.cameras.readers import CameraError, Source, open_frames
from pipeline.cameras.sampling import latest_frame, sample_stream
from pipeline.core.detections import HEAD
from pipeline.mining.harvest import Harvest
from pipeline.mining.status import camera_states
from pipeline.store.store import Store
from tests.support.bundles import scene
from tests.support.rtsp import PASSWORD, USERNAME, free_port, rtsp_server

PICTURE = scene((HEAD, 2, 2, 1.0))[0]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with rtsp_server(tmp_path_factory.mktemp("rtsp"), ("tcp", "udp")) as server:
        server.publish("h264", [PICTURE])
        server.publish("h265", [PICTURE], "libx265", gop=8)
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


@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_h265_joined_between_keyframes_gives_no_grey_frame(server, transport):
    source = login(server, "h265", transport=transport)
    readers = (partial(take, open_frames(source), 3), lambda: [latest_frame(source)])
    with ThreadPoolExecutor() as pool:
        joined = [pool.submit(read) for read in readers]
    assert all(is_whole(frame) for frames in joined for frame in frames.result())


def test_h264_comes_over_udp_when_asked(server):
    assert is_whole(latest_frame(login(server, "h264", transport="udp")))
    assert "is reading from path 'h264', with UDP" in server.log.read_text()


def test_a_camera_without_udp_says_so(tmp_path):
    with rtsp_server(tmp_path) as server, pytest.raises(CameraError, match="Try --transport tcp"):
        server.publish("main", [PICTURE])
        latest_frame(login(server, "main", transport="udp"))


def test_a_live_keyframe_has_a_burst_after_its_connection_has_closed_and_all_is_masked(server):
    keyframe = latest_frame(login(server, "h264", masks=[[(0.5, 0), (1, 0), (1, 1), (0.5, 1)]]))
    frames = [keyframe, *keyframe.burst(2)]
    assert [frame.seconds - keyframe.seconds for frame in frames] == pytest.approx([0, 0.2, 0.4], abs=0.01)
    assert all(is_whole(frame) and not frame.pixels[:, 160:].any() for frame in frames)


@pytest.mark.parametrize("masks", [[], [[(0, 0), (1, 0), (1, 1)]]])
def test_packets_come_beside_frames_unless_they_would_show_what_a_mask_hides(server, masks):
    seen = []
    take(open_frames(login(server, "h264", masks=masks), on_packet=lambda packet: seen.append(packet.is_keyframe)), 1)
    assert seen[:1] == ([] if masks else [True])


def test_sampling_goes_on_until_a_camera_comes_back(server):
    samples = sample_stream(login(server, "late"), 0.05, 600)
    assert next(samples).state == "not found"
    server.publish("late", [PICTURE])
    assert is_whole(next(samples))


def test_a_stream_that_stalls_ends_at_its_deadline_even_after_a_reconnect(server):
    publisher = server.publish("stalls", [PICTURE])
    threads = set(threading.enumerate())
    frames = open_frames(login(server, "stalls", timeout=3))
    next(frames)
    publisher.flowing.clear()
    for attempt in (frames, open_frames(login(server, "stalls", timeout=0.5))):
        with pytest.raises(CameraError) as caught:
            list(attempt)
        assert caught.value.state == "stalled"
    deadline = time.monotonic() + 30
    while set(threading.enumerate()) - threads:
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
    (workspace.root / "site.yaml").write_text(
        "harvest: {watch_seconds: 0, timeout_seconds: 120, audit_probability: 1, min_hardness: 0}"
    )
    with socket.create_server(("127.0.0.1", 0)) as silent:
        urls = {
            "silent": f"rtsp://127.0.0.1:{silent.getsockname()[1]}/main",
            "off": f"rtsp://127.0.0.1:{free_port()}/main",
            "good": server.url("h264"),
        }
        add_cameras(workspace, [Entry(name, "north", url, USERNAME, PASSWORD) for name, url in urls.items()])
        store = Store(workspace)
        checked = check_cameras(store, ["silent", "off"], timeout=0.5) + check_cameras(store, ["good"], heads=False)
        assert [(row["state"], row["width"]) for row in checked] == [("stalled", None), ("refused", None), ("ok", 320)]

        harvest = Harvest(store)
        waiting = threading.Thread(target=harvest.read, args=["silent"])
        waiting.start()
        harvest.read("off")
        assert harvest.read("good")["examined"] == 1
        assert waiting.is_alive()
    waiting.join()
    summary = harvest.select()
    assert summary["harvested"] + summary["waiting"] == 1
    assert [failure["camera"] for failure in summary["failed"]] == ["off", "silent"]
    assert [row["state"] for row in camera_states(store)][1:] == ["refused", "ok"]
    stored = [path for path in workspace.root.rglob("*") if path.is_file() and path.name != "secrets.json"]
    assert not any(form.encode() in path.read_bytes() for path in stored for form in (PASSWORD, quote(PASSWORD, "")))
