"""A device's parts without its threads, and a webhook's receiver."""

import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pipeline.cameras.readers import CameraFrame, Source
from pipeline.core.settings.cameras import Camera
from pipeline.core.watching import AlarmMessage, Orders
from pipeline.edge.dispatch import Dispatcher
from pipeline.edge.link import Link
from pipeline.edge.metrics import Meters
from pipeline.edge.orders import StandingOrders
from pipeline.edge.outlets import Outlets
from pipeline.edge.runtime import Runtime
from pipeline.edge.spool import Spool
from pipeline.edge.state import DeviceFolder
from pipeline.edge.watcher import Station, Watcher
from pipeline.inference.detector import Detector

FPS = 5


def station(folder, bundle=None, outlets=None, **orders):
    """What the cameras of a device with no hub share."""
    runtime, standing = Runtime(), StandingOrders(folder / "orders.json")
    standing.current = Orders(**orders)
    if bundle:
        runtime.swap(Detector(bundle, 1))
    link = Link(DeviceFolder(folder), runtime, None, 30, 1)
    dispatcher = Dispatcher(Spool(folder / "spool", 10**8), outlets or Outlets(), link, runtime)
    return Station(runtime, standing, dispatcher, Meters(), lambda: "gate-1")


class Stage:
    """A live camera that shows what a test gives it, five frames a second by its own clock."""

    def __init__(self, station, start=None, **camera):
        camera = Camera(**{"name": "gate", "plant": "north", "url": "rtsp://127.0.0.1/gate"} | camera)
        self.watcher = Watcher(station, Source.for_camera(camera, None), camera)
        self.start, self.index = start or datetime.now(UTC), 0

    def show(self, *pictures):
        """Their lines."""
        lines = []
        for pixels in pictures:
            seconds, source = self.index / FPS, self.watcher.source
            frame = CameraFrame(pixels, self.start + timedelta(seconds=seconds), self.index, "", masks=source.masks)
            lines.append(self.watcher.examine(frame, seconds))
            self.index += 1
        return lines

    def alarms(self, *pictures):
        """The numbers of the frames that alarm, once for each alarm."""
        return [line["index"] for line in self.show(*pictures) for _ in line["alarms"]]


def spooled(station, kind):
    """Empty the spool's route to the hub, and return the contents of one kind."""
    spool, contents = station.dispatcher.spool, []
    while item := spool.next("hub"):
        if item.kind == kind:
            contents.append(item.read())
        spool.remove(item)
    return contents


def an_alarm(number=1, **fields):
    usual = {"device": "gate-1", "camera": "gate", "plant": "north", "raised_at": datetime.now(UTC), "model": "a" * 64}
    usual |= {"score": 0.9, "box": (32, 32, 64, 64), "width": 320, "height": 192}
    return AlarmMessage(id=f"{number:x}".ljust(32, "0"), **usual | fields)


@contextmanager
def webhook_receiver(status=lambda alarm: 204):
    """Gives its address, and the list of the (headers, alarm) that it has accepted."""
    accepted = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alarm = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if (code := status(alarm)) < 300:
                accepted.append((self.headers, alarm))
            self.send_response(code)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/s3cret-path", accepted
        finally:
            server.shutdown()
