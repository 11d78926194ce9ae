"""Throughput: a frame on each core beats all cores on one frame, whose small layers cannot keep them busy."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from pipeline.core.errors import UserError
from pipeline.core.settings.runtime import RuntimeName
from pipeline.inference.bundle import Bundle
from pipeline.inference.detector import Detector
from pipeline.inference.runtimes import count_cores

MAX_IN_FLIGHT = 8
"""Each frame in flight holds its own working memory, so further cores share frames."""

Frame = TypeVar("Frame")
Result = TypeVar("Result")


def map_frames(
    bundle: Bundle, runtime: RuntimeName, work: Callable[[Detector, Frame], Result], frames: Iterable[Frame]
) -> Generator[Result]:
    """`work` on each frame, in order. It reads only a few frames ahead. A lone frame gets every core."""
    cores, rest = count_cores(), iter(frames)
    first = list(islice(rest, 2))
    workers = min(cores, MAX_IN_FLIGHT) if len(first) > 1 else 1
    detector = Detector(bundle, cores // workers, runtime)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        try:
            for frame in chain(first, rest):
                pending.append(pool.submit(work, detector, frame))
                while len(pending) > workers or (pending and pending[0].done()):
                    yield pending.popleft().result()
        except UserError:  # a source that breaks off still owes the frames that it gave
            yield from (future.result() for future in pending)
            raise
        yield from (future.result() for future in pending)
