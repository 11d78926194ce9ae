"""A device's Prometheus metrics and its health, over HTTP. Neither holds a picture or a login."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pipeline.core.errors import UserError
from pipeline.edge.runtime import Runtime
from pipeline.edge.spool import KINDS, Spool

DELAY_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)


class Meters:
    """What is counted as it happens."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        labels = ("camera", "outcome")
        self.frames = Counter("helmetloop_frames", "Frames, by what became of them.", labels, registry=registry)
        self.alarms = Counter("helmetloop_alarms", "Bare-headed people, by outcome.", labels, registry=registry)
        self.delay = Histogram(
            "helmetloop_frame_seconds", "From decoded to judged.", buckets=DELAY_BUCKETS, registry=registry
        )
        ProcessCollector(registry=registry)


class Status(Collector):
    """What is read when somebody asks."""

    def __init__(self, runtime: Runtime, spool: Spool, cameras: Callable[[], dict[str, bool]]) -> None:
        self._runtime, self._spool, self._cameras = runtime, spool, cameras

    def health(self) -> dict[str, object]:
        """Healthy is a model at work on every live camera. A hub that is down is a problem, but no illness."""
        model, cameras = self._runtime.model, self._cameras()
        healthy = bool(model and cameras and all(cameras.values()))
        return {"healthy": healthy, "model": model, "cameras": cameras, "problems": self._runtime.problems()}

    def collect(self) -> Iterator[Metric]:
        model = GaugeMetricFamily("helmetloop_model_info", "The running model.", labels=["model"])
        if running := self._runtime.model:
            model.add_metric([running], 1)
        cameras = GaugeMetricFamily("helmetloop_camera_up", "Whether its frames are examined.", labels=["camera"])
        for name, watched in self._cameras().items():
            cameras.add_metric([name], watched)
        waiting = GaugeMetricFamily("helmetloop_spool_items", "Items that wait to be sent.", labels=["kind"])
        dropped = CounterMetricFamily("helmetloop_spool_dropped", "Items that found no room.", labels=["kind"])
        for kind in KINDS:
            waiting.add_metric([kind], self._spool.waiting()[kind])
            dropped.add_metric([kind], self._spool.dropped[kind])
        yield from (model, cameras, waiting, dropped)
        yield GaugeMetricFamily("helmetloop_spool_bytes", "What the spool holds.", self._spool.bytes)
        yield GaugeMetricFamily("helmetloop_problems", "Things that are going wrong.", len(self._runtime.problems()))


def parse_address(text: str) -> tuple[str, int]:
    """`[HOST:]PORT`, on loopback unless it names a host."""
    host, _, port = text.strip().rpartition(":")
    if not (port.isdecimal() and len(port) <= 5 and 0 < int(port) < 2**16):
        raise UserError(f"--metrics {text!r} is no address. Give a port, such as 9108, or HOST:PORT.")
    return host or "127.0.0.1", int(port)


@contextmanager
def serving(address: tuple[str, int], registry: CollectorRegistry, status: Status) -> Iterator[None]:
    """Answer `/metrics` and `/health` inside the block."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(HTTPStatus.OK, CONTENT_TYPE_LATEST, generate_latest(registry))
            elif path == "/health":
                health = status.health()
                code = HTTPStatus.OK if health["healthy"] else HTTPStatus.SERVICE_UNAVAILABLE
                self._answer(code, "application/json", json.dumps(health).encode())
            else:
                self._answer(HTTPStatus.NOT_FOUND, "text/plain", b"Ask for /metrics or /health.\n")

        def log_message(self, format: str, *arguments: object) -> None:
            pass

        def _answer(self, code: HTTPStatus, content_type: str, body: bytes) -> None:
            self.send_response(code)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body)

    try:
        server = ThreadingHTTPServer(address, Handler)
    except OSError as error:
        raise UserError(f"Cannot listen on {address[0]}:{address[1]}: {error.strerror}. Change --metrics.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
