"""The agent. The hub, each receiver and each camera have their own threads, so none waits for another."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Empty, Full, Queue

from filelock import FileLock, Timeout

from pipeline.cameras.readers import Source
from pipeline.core.errors import UserError
from pipeline.core.messages import Token
from pipeline.edge.dispatch import Dispatcher
from pipeline.edge.link import TICK_SECONDS, Link
from pipeline.edge.metrics import Meters, Status, serving
from pipeline.edge.orders import StandingOrders
from pipeline.edge.outlets import Outlets
from pipeline.edge.runtime import Runtime
from pipeline.edge.spool import Spool
from pipeline.edge.state import DeviceFolder
from pipeline.edge.watch import Watch
from pipeline.edge.watcher import Line, Station
from pipeline.inference.runtimes import count_cores

STOP_SECONDS = 3
WAITING_LINES = 1000


class Agent:
    """One device, on its assigned cameras and on `sources`. `emit` gets a JSON-ready line for each frame."""

    def __init__(
        self,
        state: Path,
        sources: Sequence[Source],
        emit: Callable[[Line], None],
        token: Token | None = None,
        poll_seconds: float = 30,
        threads: int = 1,
        outlets: Outlets = Outlets(),  # noqa: B008
        metrics: tuple[str, int] | None = None,
    ) -> None:
        self._folder, self._runtime = DeviceFolder(state), Runtime()
        self._sources, self._token, self._poll_seconds = sources, token, poll_seconds
        self._emit, self._outlets, self._metrics = emit, outlets, metrics
        self._workers = max(1, count_cores() // threads) if threads else 1
        self._link = Link(self._folder, self._runtime, token, poll_seconds, threads)
        self._orders = StandingOrders(state / "orders.json")
        self._lines: Queue[Line] = Queue(WAITING_LINES)
        self._failure: Exception | None = None

    def run(self) -> None:
        """Work until `stop`. An error ends it only at the start, or where a thread has died and a restart may help."""
        with self._claim_folder(), ExitStack() as cleanup:
            with self._link.attempt("Cameras"):
                self._orders.load()
            spool, meters = Spool(self._folder.root / "spool", self._spool_bytes()), Meters()
            dispatcher = Dispatcher(spool, self._outlets, self._link, self._runtime)
            watch = Watch(Station(self._runtime, self._orders, dispatcher, meters, self._name), self._queue_line)
            meters.registry.register(status := Status(self._runtime, spool, watch.live_cameras))
            if self._metrics:
                cleanup.enter_context(serving(self._metrics, meters.registry, status))
            cleanup.callback(dispatcher.close)
            cleanup.callback(watch.stop)
            jobs = [*self._link.jobs(), *dispatcher.jobs(), self._keep_pulling, self._keep_printing]
            cleanup.enter_context(self._in_threads([*jobs, *[watch.work] * self._workers]))
            for source in self._sources:
                watch.add(source)
            followed = None
            while not self._runtime.stopping.wait(min(TICK_SECONDS, self._poll_seconds)):
                if (orders := self._orders.current) is not followed:
                    watch.follow(orders.cameras)
                    spool.limit_bytes, followed = self._spool_bytes(), orders
                dispatcher.report_drops()
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        """Make `run` return."""
        self._runtime.stopping.set()
        self._runtime.news.set()

    @contextmanager
    def _claim_folder(self) -> Iterator[None]:
        for source in self._sources:
            if not source.live and not Path(source.url).exists():
                raise UserError(f"{source} does not exist. Give an image, a video, a folder or an rtsp:// address.")
        if self._token is None and self._folder.read().identity is None:
            raise UserError(
                "This device is not enrolled. Set HELMETLOOP_TOKEN to what `helmetloop fleet enroll` printed."
            )
        self._folder.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.require_owner()
        try:
            lock = FileLock(self._folder.root / "agent.lock").acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another agent is using {self._folder.root}. Give each its own --state.") from None
        with lock:
            yield

    def _name(self) -> str:
        with suppress(UserError, OSError):  # a damaged state must not cost an alarm, and the hub knows who sent it
            if identity := self._folder.read().identity:
                return identity.name
        return "unknown"

    def _spool_bytes(self) -> float:
        return self._orders.current.settings.spool_megabytes * 10**6

    def _keep_pulling(self) -> None:
        while not self._runtime.stopping.is_set():
            if client := self._link.client:
                with self._link.attempt("Cameras"):
                    self._orders.pull(client)
                    if not (self._sources or self._orders.current.cameras):
                        raise UserError("none is assigned to this device. Run `helmetloop fleet assign`.")
            self._runtime.stopping.wait(self._poll_seconds if client else TICK_SECONDS / 5)

    def _queue_line(self, line: Line, may_wait: bool) -> None:
        with suppress(Full):  # a reader that stops reading loses a live camera's lines, and holds up no alarm
            self._lines.put(line, block=may_wait)

    def _keep_printing(self) -> None:
        while not (self._runtime.stopping.is_set() and self._lines.empty()):
            with suppress(Empty):
                self._emit(self._lines.get(timeout=TICK_SECONDS))

    @contextmanager
    def _in_threads(self, jobs: Sequence[Callable[[], None]]) -> Iterator[None]:
        def guarded(job: Callable[[], None]) -> None:
            try:
                job()
            except Exception as error:
                self._failure = error
                self.stop()

        threads = [threading.Thread(target=guarded, args=[job], daemon=True) for job in jobs]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self.stop()
            deadline = time.monotonic() + STOP_SECONDS
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))
