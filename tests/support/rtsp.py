"""A real RTSP server on loopback (MediaMTX), with cameras that PyAV publishes to it."""

import base64
import hashlib
import json
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import av

from tests.support.footage import encoder_options
from tests.support.programs import require

USERNAME = "admin"
PASSWORD = "s3@cr#et/%23x"
FPS = 10


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def free_udp_pair():
    """RTP takes an even port, and RTCP the next."""
    while True:
        port = free_port() // 2 * 2
        with (
            socket.socket(type=socket.SOCK_DGRAM) as rtp,
            socket.socket(type=socket.SOCK_DGRAM) as rtcp,
            suppress(OSError),
        ):
            rtp.bind(("127.0.0.1", port))
            rtcp.bind(("127.0.0.1", port + 1))
            return port


class Publisher(threading.Thread):
    """Loops over its pictures in real time. Clear `flowing` and it stays connected but sends nothing."""

    def __init__(self, url, pictures, codec, gop):
        super().__init__(daemon=True)
        self.url, self.pictures, self.codec, self.gop = url, pictures, codec, gop
        self.flowing, self.ready, self.stopping = threading.Event(), threading.Event(), threading.Event()
        self.flowing.set()

    def run(self):
        options = {"rtsp_transport": "tcp"}
        with suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", options, timeout=30) as container:
            stream = container.add_stream(self.codec, FPS, encoder_options(self.codec, self.gop))
            stream.height, stream.width = self.pictures[0].shape[:2]
            index = 0
            while not self.stopping.wait(1 / FPS):
                if self.flowing.is_set():
                    frame = av.VideoFrame.from_ndarray(self.pictures[index % len(self.pictures)], format="rgb24")
                    frame.pts, index = index, index + 1
                    for packet in stream.encode(frame):
                        container.mux(packet)
                        self.ready.set()

    def stop(self):
        self.stopping.set()
        self.join(30)


class RtspServer:
    """Anyone on loopback may publish; reading needs `USERNAME` and `PASSWORD`."""

    def __init__(self, port, pid, log, cleanup):
        self.port, self.pid, self.log, self._cleanup = port, pid, log, cleanup

    def url(self, path):
        return f"rtsp://127.0.0.1:{self.port}/{path}"

    def publish(self, path, pictures, codec="libx264", gop=5):
        publisher = Publisher(self.url(path), pictures, codec, gop)
        publisher.start()
        self._cleanup.callback(publisher.stop)
        assert publisher.ready.wait(60), f"could not publish {path}"
        return publisher


@contextmanager
def rtsp_server(folder, transports=("tcp",)):
    program, port, udp = require("mediamtx"), free_port(), free_udp_pair()
    hashed = "sha256:" + base64.b64encode(hashlib.sha256(PASSWORD.encode()).digest()).decode()
    settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"], False) | {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": transports,
        "rtpAddress": f"127.0.0.1:{udp}",
        "rtcpAddress": f"127.0.0.1:{udp + 1}",
        "readTimeout": "300s",
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": USERNAME, "pass": hashed, "permissions": [{"action": "read"}]},
        ],
        "paths": {"all_others": {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    with ExitStack() as cleanup:
        log = cleanup.enter_context((folder / "mediamtx.log").open("wb"))
        process = subprocess.Popen([program, "mediamtx.yml"], cwd=folder, stdout=log, stderr=log)
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        deadline = time.monotonic() + 60
        while b"listener opened" not in (said := (folder / "mediamtx.log").read_bytes()):
            assert process.poll() is None and time.monotonic() < deadline, said
            time.sleep(0.05)
        yield RtspServer(port, process.pid, folder / "mediamtx.log", cleanup)
