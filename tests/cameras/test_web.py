"""HTTP cameras, against a small server on loopback."""

import base64
import hashlib
import logging
import threading
import traceback
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice
from urllib.parse import quote
from urllib.request import parse_http_list, parse_keqv_list

import pytest

from pipeline.cameras.readers import CameraError, Source, open_frames
from pipeline.cameras.sampling import latest_frame, sample_stream
from pipeline.core.detections import HEAD
from pipeline.core.images import encode_jpeg
from tests.support.bundles import scene
from tests.support.rtsp import PASSWORD, USERNAME, free_port

JPEG = encode_jpeg(scene((HEAD, 2, 2, 1.0))[0])
# A preview, with an end marker of its own, inside a segment of the picture.
PREVIEW = encode_jpeg(scene(size=(32, 32))[0])
WITH_PREVIEW = JPEG[:2] + b"\xff\xe5" + (len(PREVIEW) + 2).to_bytes(2) + PREVIEW + JPEG[2:]


class Camera(BaseHTTPRequestHandler):
    """Serves /LOGIN/KIND."""

    def do_GET(self):
        _, login, kind = self.path.split("?")[0].split("/")
        self.server.logins.append(self.headers["Authorization"])
        if not self.lets_in(login):
            digest = f'Digest realm="cam", nonce="n1", qop="auth", algorithm={login}'
            return self.answer(401, {"WWW-Authenticate": 'Basic realm="cam"' if login == "basic" else digest})
        with suppress(ConnectionError):
            return self.send(kind)

    def lets_in(self, login):
        scheme, _, given = self.headers.get("Authorization", "").partition(" ")
        if login == "open":
            return True
        if login == "parameter":
            return self.path.endswith(f"?password={quote(PASSWORD, '')}")
        if login == "basic" or scheme != "Digest":
            return login == "basic" and given == base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
        fields = parse_keqv_list(parse_http_list(given))

        def digest(*parts):
            return hashlib.new(login.replace("-", ""), ":".join(parts).encode()).hexdigest()

        secret, request = digest(USERNAME, "cam", PASSWORD), digest("GET", self.path)
        return fields["response"] == digest(secret, "n1", fields["nc"], fields["cnonce"], "auth", request)

    def send(self, kind):
        if kind in ("snapshot", "page"):
            self.answer(200, {}, JPEG if kind == "snapshot" else b"<html>Log in</html>")
        elif kind in ("mjpeg", "ends"):
            self.answer(200, {"Content-Type": "multipart/x-mixed-replace; boundary=not-the-one-sent"})
            for picture in islice(cycle([JPEG[:900], WITH_PREVIEW, JPEG]), 3000 * (kind == "mjpeg")):
                self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\n\r\n" + picture + b"\r\n")
                self.server.closing.wait(0.01)
        elif kind == "trickle":
            self.answer(200, {})
            while not self.server.closing.wait(0.02):
                self.wfile.write(b"\xff")
        else:
            self.answer(302 if kind == "moved" else 404, {"Location": "/open/snapshot"})

    def answer(self, status, headers, content=b""):
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        server.logins, server.closing = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.closing.set()
        server.shutdown()


def camera(server, path, password=PASSWORD, **options):
    return Source(f"http://127.0.0.1:{server.server_port}/{path}", USERNAME, password, **options)


@pytest.mark.parametrize("kind", ["snapshot", "mjpeg"])
@pytest.mark.parametrize("login", ["open", "basic", "MD5", "SHA-256"])
def test_a_camera_gives_whole_frames_after_the_login_that_it_asks_for(server, login, kind):
    server.logins.clear()
    frame = latest_frame(camera(server, f"{login}/{kind}"))
    assert frame.jpeg in (JPEG, WITH_PREVIEW) and frame.pixels[80, 80, 0] > 240
    assert any("Basic" in (given or "") for given in server.logins) == (login == "basic")


@pytest.mark.parametrize("kind", ["snapshot", "mjpeg"])
def test_frames_keep_coming_and_are_masked(server, kind):
    with closing(open_frames(camera(server, f"MD5/{kind}", masks=[[(0, 0), (1, 0), (0, 1)]]))) as frames:
        for index, frame in zip(range(2), frames, strict=False):
            assert (frame.index, frame.jpeg, frame.pixels[80, 80].any()) == (index, None, False)


def test_a_password_parameter_reaches_the_camera_and_no_log(server, caplog):
    caplog.set_level(logging.DEBUG)
    frame = latest_frame(camera(server, "parameter/snapshot?password={password}"))
    assert "s3" not in caplog.text + frame.source


@pytest.mark.parametrize(
    ("path", "state"),
    [
        ("open/nowhere", "not found"),
        ("open/moved", "not found"),
        ("open/page", "unreadable"),
        ("SHA3-999/snapshot", "unreadable"),
        ("open/ends", "disconnected"),
        ("open/trickle", "stalled"),
        (None, "refused"),
    ],
)
def test_a_failure_names_its_cause_and_never_the_password(server, path, state):
    source = camera(server, f"{path}?password={{password}}", timeout=0.2 if state == "stalled" else 60)
    with pytest.raises(CameraError) as caught:
        latest_frame(source if path else Source(f"http://127.0.0.1:{free_port()}/?password={{password}}", "", PASSWORD))
    assert caught.value.state == state
    assert "s3" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("login", ["basic", "MD5"])
def test_a_wrong_password_is_tried_once_however_long_the_watch(server, login):
    [failure] = sample_stream(camera(server, f"{login}/snapshot", "wrong"), 0.01, 30)
    assert failure.state == "wrong password"
