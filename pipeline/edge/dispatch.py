"""Getting alarms and hard cases out: at once to the local action, and through the spool to everyone else."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from tuf.api.exceptions import DownloadHTTPError

from pipeline.cameras.sources import CameraFrame
from pipeline.core.files import hash_bytes
from pipeline.core.images import encode_jpeg
from pipeline.core.watching import AlarmMessage
from pipeline.edge.link import TICK_SECONDS, Link
from pipeline.edge.outlets import Outlets, RejectedError, is_rejection
from pipeline.edge.runtime import Runtime, log
from pipeline.edge.spool import Item, Kind, Route, Spool

SNAPSHOT_QUALITY = 90
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.25, 15.0
DROPS_SHOWN_SECONDS = 24 * 3600
HUB_PATHS: dict[Kind, str] = {
    "alarm": "/uploads/alarms",
    "snapshot": "/uploads/alarms/{id}/snapshot",
    "clip": "/uploads/alarms/{id}/clip",
    "audit_frame": "/uploads/audit-frames",
    "hard_case": "/uploads/hard-cases",
}
TOPICS: dict[Route, str] = {"hub": "Uploads", "webhook": "Webhook", "mqtt": "MQTT"}


class Dispatcher:
    """Each receiver has its own thread, so one that is down delays no other. Nothing here raises."""

    def __init__(self, spool: Spool, outlets: Outlets, link: Link, runtime: Runtime) -> None:
        self.spool, self._outlets, self._link, self._runtime = spool, outlets, link, runtime
        self._receivers = {"webhook": outlets.webhook, "mqtt": outlets.broker}
        self._routes: list[Route] = [route for route in reversed(TOPICS) if self._receivers.get(route, True)]
        self._clip_writer = ThreadPoolExecutor(1)

    def jobs(self) -> list[Callable[[], None]]:
        """The bodies of its threads, which return when the runtime stops."""
        return [partial(self._keep_delivering, route) for route in self._routes]

    def raise_alarm(self, alarm: AlarmMessage, frame: CameraFrame) -> None:
        """Start the local action, before anything that takes time or can fail. Then spool the alarm."""
        if action := self._outlets.action:
            action.start(alarm, self._action_ended)
        log.warning("Alarm %.12s: a bare head at %s.", alarm.id, alarm.camera)
        snapshot = encode_jpeg(frame.pixels, SNAPSHOT_QUALITY)
        content = alarm.model_copy(update={"frame": hash_bytes(snapshot)}).model_dump_json().encode()
        for route in self._routes:
            self.keep("alarm", alarm.id, content, route)
        self.keep("snapshot", alarm.id, snapshot)

    def keep(self, kind: Kind, id: str, content: bytes, route: Route = "hub") -> None:
        """Spool something."""
        with self._link.attempt("Spool"):
            self.spool.put(route, kind, id, content)

    def keep_clip(self, alarm_id: str, write: Callable[[], bytes]) -> None:
        """Spool what `write` returns, without holding up the camera."""

        def write_and_keep() -> None:
            with self._link.attempt("Clips"):
                self.keep("clip", alarm_id, write())

        with suppress(RuntimeError):  # closed: a camera that hung has let go only after the agent stopped
            self._clip_writer.submit(write_and_keep)

    def deliver(self, route: Route, wait_seconds: float = 0) -> bool:
        """Try to send a receiver's next item. False if the receiver cannot be reached."""
        if route == "hub" and self._link.client is None:
            return False
        item = self.spool.next(route, wait_seconds)
        if item is None:
            return True
        with self._link.attempt(TOPICS[route]):
            try:
                self._send(item)
            except RejectedError:
                self.spool.postpone(item)
                if item.kind in ("audit_frame", "hard_case"):  # the hub will not want it later either
                    self.spool.remove(item)
                raise
            self.spool.remove(item)
            return True
        return item.due > time.monotonic()  # one that was postponed had an answer

    def report_drops(self) -> None:
        """Show the hub what a full spool has cost, for a day after it last did."""
        spool, problem = self.spool, None
        if time.time() - spool.dropped_at < DROPS_SHOWN_SECONDS:
            counts = ", ".join(f"{kind} {count}" for kind, count in sorted(spool.dropped.items()))
            problem = f"The spool had no room. Dropped so far: {counts}. Raise edge.spool_megabytes, or free the disk."
        self._runtime.set_problem("Room in the spool", problem)

    def close(self) -> None:
        """Finish writing the clips."""
        self._clip_writer.shutdown()

    def _send(self, item: Item) -> None:
        try:
            content = item.read()
        except OSError as error:
            raise RejectedError(f"cannot read {item.path}: {error.strerror}.") from None
        if receiver := self._receivers.get(item.route):
            receiver.send(item.id, content)
        elif client := self._link.client:
            try:
                client.post(HUB_PATHS[item.kind].format(id=item.id), content=content)
            except DownloadHTTPError as error:
                raise RejectedError(str(error)) if is_rejection(error.status_code) else error from None

    def _keep_delivering(self, route: Route) -> None:
        stopping, delay = self._runtime.stopping, FIRST_RETRY_SECONDS
        while not stopping.is_set():
            if self.deliver(route, TICK_SECONDS):
                delay = FIRST_RETRY_SECONDS
            else:
                stopping.wait(delay)
                delay = min(2 * delay, LAST_RETRY_SECONDS)

    def _action_ended(self, problem: str | None) -> None:
        self._runtime.set_problem("Local action", problem and f"Local action: {problem}")
