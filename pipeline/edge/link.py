"""A device's side of its hub: enrolling, updating, loading and reporting. None of it can stop detection."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import httpx
from tuf.api.exceptions import ExpiredMetadataError, RepositoryError

from pipeline.core.messages import Token
from pipeline.edge.client import HubClient, RefusedError, enrol
from pipeline.edge.probation import Probation
from pipeline.edge.runtime import Runtime
from pipeline.edge.serving import Serving
from pipeline.edge.state import DeviceFolder
from pipeline.edge.updates import Updates

TICK_SECONDS = 0.25


class Link:
    """`update`, `follow` and `report` each take one step. `jobs` repeats them, so that none waits for another."""

    def __init__(
        self, folder: DeviceFolder, runtime: Runtime, token: Token | None, poll_seconds: float, threads: int
    ) -> None:
        self._folder, self._runtime, self._token, self._poll_seconds = folder, runtime, token, poll_seconds
        self._serving = Serving(folder, runtime, threads, poll_seconds)
        self._probation = Probation(folder)
        self._updates: Updates | None = None

    @property
    def client(self) -> HubClient | None:
        """The way to the hub, once the device is enrolled."""
        return self._updates.client if self._updates else None

    def start(self) -> None:
        """Load the stored models. It comes before any update, which would take a device without a model for broken."""
        with self.attempt("Probation"):
            self._probation.count_start()
        self.follow()

    def jobs(self) -> list[Callable[[], None]]:
        """`start`, and give the bodies of its threads, which return when the runtime stops."""
        self.start()
        return [self._keep_following, self._keep_updating, self._keep_reporting, self._keep_comparing]

    def update(self) -> None:
        """Enrol if need be, and store what the hub has signed for this device."""
        with self.attempt("Enrolment"):
            if self._token:
                enrol(self._folder, self._token)
                self._token = None
        with self.attempt("Updates"):
            if identity := self._folder.read().identity:
                if self._updates is None or self._updates.identity != identity:
                    self._updates = Updates(self._folder, identity, HubClient(identity.hub, identity.credential))
                    self._runtime.news.set()
                self._updates.check(self._runtime.loaded)

    def follow(self) -> None:
        """Run the models that the stored state names."""
        with self.attempt("Models"):
            self._serving.follow()

    def report(self) -> None:
        """Tell the hub what is running."""
        with self.attempt("Reports"):
            if updates := self._updates:
                state = self._folder.read()
                failed = updates.unusable | state.failed
                updates.client.report(self._runtime.report(state.pinned, failed, self._poll_seconds))

    @contextmanager
    def attempt(self, topic: str) -> Iterator[None]:
        """Nothing that a hub, a network or a full disk does may stop detection, so every error is only noted."""
        try:
            yield
        except Exception as error:
            if isinstance(error, RefusedError) and self._folder.read().identity is None:
                raise
            self._runtime.set_problem(topic, f"{topic}: {_explain(error)}")
        else:
            self._runtime.set_problem(topic, None)

    def _keep_following(self) -> None:
        stopping = False
        while not stopping:
            self.follow()
            stopping = self._runtime.stopping.wait(min(TICK_SECONDS, self._poll_seconds))
            with self.attempt("Probation"):
                self._probation.review(stopping=stopping)

    def _keep_updating(self) -> None:
        while not self._runtime.stopping.is_set():
            self.update()
            self._runtime.stopping.wait(self._poll_seconds)

    def _keep_reporting(self) -> None:
        while not self._runtime.stopping.is_set():
            self._runtime.news.clear()
            self.report()
            self._runtime.stopping.wait(min(1, self._poll_seconds))  # however much news there is
            self._runtime.news.wait(max(0, self._poll_seconds - 1))

    def _keep_comparing(self) -> None:
        while not self._runtime.stopping.is_set():
            self._runtime.compare(TICK_SECONDS)


def _explain(error: Exception) -> str:
    if isinstance(error, httpx.HTTPError):
        return f"no answer from the hub ({error or type(error).__name__})."
    if isinstance(error, ExpiredMetadataError):
        return f"{error}. Check this device's clock, and that the hub's rollout flow runs."
    if isinstance(error, RepositoryError):
        return f"the hub's metadata failed verification ({error})."
    return str(error) or type(error).__name__
