"""The limit on guessing passwords."""

import threading
import time
from collections import deque

WINDOW_SECONDS = 300
PER_LOGIN, PER_ADDRESS = 5, 50
REMEMBERED = 10_000


class Throttle:
    """Counts by address as well as by name, so that a stranger cannot lock a release manager out."""

    def __init__(self) -> None:
        self._tries: deque[tuple[float, str, str]] = deque(maxlen=REMEMBERED)
        self._lock = threading.Lock()

    def admit(self, address: str, name: str) -> bool:
        """Whether they may try now. It counts as a failure until `forgive`, so tries at once gain nothing."""
        with self._lock:
            while self._tries and self._tries[0][0] < time.monotonic() - WINDOW_SECONDS:
                self._tries.popleft()
            names = [tried for _, source, tried in self._tries if source == address]
            if allowed := len(names) < PER_ADDRESS and names.count(name) < PER_LOGIN:
                self._tries.append((time.monotonic(), address, name))
            return allowed

    def forgive(self, address: str, name: str) -> None:
        """Forget the tries of someone who gave the right password."""
        with self._lock:
            self._tries = deque((one for one in self._tries if one[1:] != (address, name)), REMEMBERED)
