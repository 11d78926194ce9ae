"""The agent. Updating, reporting and each source have their own threads, so none waits for another."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
from filelock import FileLock, Timeout
from tuf.api.exceptions import ExpiredMetadataError, RepositoryError

from pipeline.cameras.readers import Source
from pipeline.core.errors import UserError
from pipeline.core.messages import Token
from pipeline.edge.client import HubClient, RefusedError, enrol
from pipeline.edge.runtime import Runtime
from pipeline.edge.state import DeviceFolder
from pipeline.edge.updates import Updates
from pipeline.edge.watch import TICK_SECONDS, watchers

STOP_SECONDS = 3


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
        self._folder, self._runtime = DeviceFolder(state), Runtime(emit)
        self._sources, self._token, self._poll_seconds, self._threads = sources, token, poll_seconds, threads
        self._updates: Updates | None = None
        self._reload_at = 0.0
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
            self._follow_state()
            jobs = [job for source in self._sources for job in watchers(self._runtime, source)]
            with self._in_threads([*jobs, self._keep_updating, self._keep_reporting]):
                while not self._runtime.stopping.wait(TICK_SECONDS):
                    self._follow_state()
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        """Make `run` return."""
        self._runtime.stopping.set()
        self._runtime.news.set()

    def _follow_state(self) -> None:
        """Load the model that the state names: after a start, an update or `edge rollback`."""
        state, runtime = self._folder.read(), self._runtime
        if state.current is None or time.monotonic() < self._reload_at:
            return
        try:
            if state.current != runtime.model:
                runtime.swap(self._folder.load(state.current, self._threads))
            runtime.set_problem("Stored model", None)
        except UserError as error:
            # The state stays as it is: the next poll may mend the files, and the fault may be a passing one.
            runtime.set_problem("Stored model", str(error))
            self._reload_at = time.monotonic() + self._poll_seconds
            if state.previous and runtime.model is None:
                with suppress(UserError):
                    runtime.swap(self._folder.load(state.previous, self._threads))

    def _keep_updating(self) -> None:
        while not self._runtime.stopping.is_set():
            with self._attempt("Enrolment"):
                if self._token:
                    enrol(self._folder, self._token)
                    self._token = None
            with self._attempt("Updates"):
                if identity := self._folder.read().identity:
                    if self._updates is None or self._updates.identity != identity:
                        self._updates = Updates(self._folder, identity, HubClient(identity.hub, identity.credential))
                        self._runtime.news.set()
                    self._updates.check(self._runtime.model)
            self._runtime.stopping.wait(self._poll_seconds)

    def _keep_reporting(self) -> None:
        while not self._runtime.stopping.is_set():
            self._runtime.news.clear()
            with self._attempt("Reports"):
                if self._updates:
                    self._updates.client.report(self._runtime.report(self._folder.read().pinned, self._poll_seconds))
            self._runtime.stopping.wait(min(1, self._poll_seconds))  # however much news there is
            self._runtime.news.wait(max(0, self._poll_seconds - 1))

    @contextmanager
    def _attempt(self, topic: str) -> Iterator[None]:
        """Nothing that a hub, a network or a full disk does may stop detection, so every error is only noted."""
        try:
            yield
        except Exception as error:
            if isinstance(error, RefusedError) and self._folder.read().identity is None:
                raise
            self._runtime.set_problem(topic, f"{topic}: {_explain(error)}")
        else:
            self._runtime.set_problem(topic, None)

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


def _explain(error: Exception) -> str:
    if isinstance(error, httpx.HTTPError):
        return f"no answer from the hub ({error or type(error).__name__})."
    if isinstance(error, ExpiredMetadataError):
        return f"{error}. Check this device's clock, and that the hub's rollout flow runs."
    if isinstance(error, RepositoryError):
        return f"the hub's metadata failed verification ({error})."
    return str(error) or type(error).__name__
