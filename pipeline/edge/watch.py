"""The threads that read a device's cameras, and those that examine what they read."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from pipeline.cameras.readers import CameraError, CameraFrame, Source, open_frames
from pipeline.core.watching import WatchedCamera
from pipeline.edge.cascade import Cascade
from pipeline.edge.link import TICK_SECONDS
from pipeline.edge.pace import Pace
from pipeline.edge.runtime import log
from pipeline.edge.watcher import Line, Station, Watcher

if TYPE_CHECKING:
    from pipeline.cameras.decoding import Packet

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 1.0, 10.0
UNWATCHED_SECONDS = 10.0


@dataclass(eq=False)
class _Feed:
    """One camera's reader, and the one frame of it that waits."""

    watcher: Watcher
    order: WatchedCamera | None = None
    dismissed: threading.Event = field(default_factory=threading.Event)
    newest: tuple[CameraFrame, float] | None = None
    in_line: bool = False
    """Waiting for a worker, or with one."""
    examined_at: float | None = None


class Watch:
    """Cameras take turns at a few workers. Each turn gets the newest frame, so a slow device never falls behind."""

    def __init__(self, station: Station, emit: Callable[[Line, bool], None]) -> None:
        """`emit` gets each frame's line, and whether it may wait for its reader."""
        self._station, self._emit = station, emit
        self._feeds: list[_Feed] = []
        self._line: SimpleQueue[_Feed] = SimpleQueue()
        self._lock = threading.Lock()

    def add(self, source: Source) -> None:
        """Start on a source from outside the inventory."""
        self._start(_Feed(Watcher(self._station, source)))

    def follow(self, cameras: Sequence[WatchedCamera]) -> None:
        """Watch these of the inventory. One that has not changed is not interrupted."""
        gone = [feed for feed in self._feeds if feed.order and feed.order not in cameras]
        new = [order for order in cameras if all(order != feed.order for feed in self._feeds)]
        if gone or new:
            self._station.cascade = Cascade(order.camera for order in cameras)
        for feed in gone:
            self._dismiss(feed)
        for order in new:
            source = replace(Source.for_camera(order.camera, order.password), zone=ZoneInfo(order.timezone))
            self._start(_Feed(Watcher(self._station, source, order.camera), order))

    def stop(self) -> None:
        """Let go of every camera. Clips that are under way end here."""
        for feed in self._feeds:
            self._dismiss(feed)

    def live_cameras(self) -> dict[str, bool]:
        """Whether each has lately had a frame examined."""
        recent, feeds = time.monotonic() - UNWATCHED_SECONDS, [one for one in self._feeds if one.watcher.source.live]
        return {feed.watcher.name: feed.examined_at is not None and feed.examined_at > recent for feed in feeds}

    def work(self) -> None:
        """The body of one worker."""
        while not self._station.runtime.stopping.is_set():
            with suppress(Empty):
                self._take_turn(self._line.get(timeout=TICK_SECONDS))

    def _start(self, feed: _Feed) -> None:
        self._feeds = [*self._feeds, feed]
        log.info("Watching %s.", feed.watcher.name)
        read = self._keep_reading_stream if feed.watcher.source.live else self._keep_reading_files
        threading.Thread(target=read, args=[feed], daemon=True).start()

    def _dismiss(self, feed: _Feed) -> None:
        self._feeds = [other for other in self._feeds if other is not feed]
        feed.dismissed.set()
        feed.watcher.recorder.end()
        for topic in ("Camera", "Picture of", "Detection on", "Watching"):
            self._station.runtime.set_problem(f"{topic} {feed.watcher.name}", None)

    def _keep_reading_stream(self, feed: _Feed) -> None:
        delay = FIRST_RETRY_SECONDS
        while not feed.dismissed.is_set():
            for frame in self._frames(feed):
                delay = FIRST_RETRY_SECONDS
                with self._lock:
                    if feed.newest:
                        self._station.meters.frames.labels(feed.watcher.name, "dropped").inc()
                    feed.newest = frame, time.monotonic()
                    if not feed.in_line:
                        feed.in_line = True
                        self._line.put(feed)
            feed.dismissed.wait(delay)
            delay = min(2 * delay, LAST_RETRY_SECONDS)

    def _take_turn(self, feed: _Feed) -> None:
        with self._lock:
            newest, feed.newest = feed.newest, None
        if newest and not feed.dismissed.is_set() and self._examine(feed, *newest):
            feed.examined_at = time.monotonic()
            self._station.meters.delay.observe(feed.examined_at - newest[1])
        with self._lock:
            feed.in_line = feed.newest is not None
            if feed.in_line:
                self._line.put(feed)

    def _keep_reading_files(self, feed: _Feed) -> None:
        """Each model reads them once. A frame can alarm only the first time."""
        runtime, finished, judged = self._station.runtime, None, 0
        while not feed.dismissed.wait(TICK_SECONDS / 5):
            running = runtime.running
            if running is None or running is finished:
                continue
            for position, frame in enumerate(self._frames(feed)):
                if runtime.running is not running:
                    break
                if self._examine(feed, frame, frame.captured_at.timestamp(), position >= judged):
                    judged = max(judged, position + 1)
            if feed.watcher.offers:
                feed.watcher.offers.end_period()
            finished = running
            runtime.news.set()

    def _frames(self, feed: _Feed) -> Iterator[CameraFrame]:
        """Those to examine, until the source ends or fails."""
        watcher, station, problem = feed.watcher, self._station, None
        pace, topic = Pace(lambda: station.orders.current.settings.watch_fps), f"Camera {watcher.name}"

        def on_packet(packet: "Packet") -> None:
            pace.before_decoding(packet)
            watcher.recorder.add_packet(packet)

        try:
            with closing(open_frames(watcher.source, log.warning, on_packet)) as frames:
                for frame in frames:
                    if feed.dismissed.is_set():
                        return
                    if watcher.is_photo(frame) or pace.takes(frame.seconds):
                        station.runtime.set_problem(topic, None)
                        yield frame
        except CameraError as error:
            problem = f"{watcher.name}: {error}" if feed.order else str(error)
        except Exception as error:  # one camera must not end the others, and the error's text might hold its password
            problem = f"{watcher.name}: reading it failed with {type(error).__name__}."
        finally:
            watcher.recorder.end()
        if not feed.dismissed.is_set():
            station.runtime.set_problem(topic, problem)

    def _examine(self, feed: _Feed, frame: CameraFrame, seconds: float, is_new: bool = True) -> bool:
        topic = f"Watching {feed.watcher.name}"
        try:
            line = feed.watcher.examine(frame, seconds, is_new)
        except Exception as error:  # the next frame may work, and the other cameras do
            self._station.runtime.set_problem(topic, f"{topic}: {error!r}")
            return False
        self._station.runtime.set_problem(topic, None)
        if line:
            self._emit(line, not feed.watcher.source.live)
        return line is not None
