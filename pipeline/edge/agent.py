"""The agent. The link to the hub and each source have their own threads, so none waits for another."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pipeline.cameras.readers import CameraFrame, Source
from pipeline.core.errors import UserError
from pipeline.core.messages import Token
from pipeline.edge.link import Link
from pipeline.edge.runtime import Running, Runtime
from pipeline.edge.state import DeviceFolder
from pipeline.edge.watch import watchers

STOP_SECONDS = 3


class _Printing(Runtime):
    """Emits a line for each frame."""

    def __init__(self, emit: Callable[[dict[str, Any]], None]) -> None:
        super().__init__()
        self._emit, self._output = emit, threading.Lock()

    def process(self, _: Running, frame: CameraFrame) -> None:
        """Detect on one frame and emit its line."""
        pixels = frame.pixels
        if seen := self.observe("camera", lambda model, floor: (model.candidates(pixels, floor), True), time.time()):
            line = {"source": frame.source, "index": frame.index, "width": pixels.shape[1], "height": pixels.shape[0]}
            line |= {"captured_at": frame.captured_at.isoformat(), "model": seen.model}
            with self._output:
                self._emit(line | {"detections": seen.detections.to_rows()})


class Agent:
    """One device. `emit` gets a JSON-ready line for each frame."""

    def __init__(
        self,
        state: Path,
        sources: Sequence[Source],
        emit: Callable[[dict[str, Any]], None],
        token: Token | None = None,
        poll_seconds: float = 30,
        threads: int = 0,
    ) -> None:
        self._folder, self._runtime = DeviceFolder(state), _Printing(emit)
        self._sources, self._token = sources, token
        self._link = Link(self._folder, self._runtime, token, poll_seconds, threads)
        self._failure: Exception | None = None

    def run(self) -> None:
        """Work until `stop`. An error ends it only at the start, or where a thread has died and a restart may help."""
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
            jobs = [job for source in self._sources for job in watchers(self._runtime, source)]
            with self._in_threads([*jobs, *self._link.jobs()]):
                self._runtime.stopping.wait()
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        """Make `run` return."""
        self._runtime.stopping.set()
        self._runtime.news.set()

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
