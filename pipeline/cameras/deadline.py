"""A deadline that holds even where the system cannot be interrupted: a name lookup, a hung network share."""

import threading
from collections.abc import Generator, Iterable
from queue import Empty, SimpleQueue
from typing import TypeVar

from pipeline.cameras.sources import CameraError

Item = TypeVar("Item")


def within(seconds: float, source: object, items: Iterable[Item]) -> Generator[Item, None, None]:
    """Yield `items`, each computed on request in another thread. One that takes over `seconds` is a stall."""
    requests: SimpleQueue[bool] = SimpleQueue()
    replies: SimpleQueue[tuple[Item] | Exception | None] = SimpleQueue()

    def serve() -> None:
        try:
            for item in items:
                replies.put((item,))
                if not requests.get():
                    break
            if isinstance(items, Generator):
                items.close()
            replies.put(None)
        except Exception as error:
            replies.put(error)

    # A daemon, or a call that never returns would keep the process from ending.
    worker = threading.Thread(target=serve, daemon=True)
    worker.start()
    try:
        while (reply := replies.get(timeout=seconds)) is not None:
            if isinstance(reply, Exception):
                raise reply
            yield reply[0]
            requests.put(True)
    except Empty:
        raise stall(source, seconds) from None
    finally:
        requests.put(False)
        worker.join(1)


def stall(source: object, seconds: float) -> CameraError:
    """The error for a missed deadline."""
    return CameraError(source, "stalled", f"no frame came within {seconds:g} s. Check the camera and the network.")
