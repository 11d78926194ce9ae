"""Feeding a device's sources to the running model. Each function here is the body of one thread."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from queue import Empty, Queue

from pipeline.cameras.readers import CameraError, CameraFrame, Source, open_frames
from pipeline.edge.runtime import Running, Runtime, log

TICK_SECONDS = 0.25
FIRST_RETRY_SECONDS = 1.0
LAST_RETRY_SECONDS = 30.0


def watchers(runtime: Runtime, source: Source) -> list[Callable[[], None]]:
    """The threads to run for a source."""
    if not source.live:
        return [partial(_watch_files, runtime, source)]
    newest: Queue[CameraFrame] = Queue(1)
    return [partial(_read_stream, runtime, source, newest), partial(_watch_stream, runtime, source, newest)]


def _watch_files(runtime: Runtime, source: Source) -> None:
    finished = None
    while not runtime.stopping.wait(TICK_SECONDS):
        running = runtime.running
        if running is None or running is finished:
            continue
        try:
            with closing(open_frames(source, log.warning)) as frames:
                for frame in frames:
                    if runtime.running is not running or runtime.stopping.is_set():
                        break
                    runtime.set_problem(str(source), None)
                    _process(runtime, running, source, frame)
        except CameraError as error:
            runtime.set_problem(str(source), str(error))
        finished = running
        runtime.news.set()


def _read_stream(runtime: Runtime, source: Source, newest: Queue[CameraFrame]) -> None:
    delay = FIRST_RETRY_SECONDS
    while not runtime.stopping.is_set():
        try:
            with closing(open_frames(source)) as frames:
                for frame in frames:
                    if runtime.stopping.is_set():
                        return
                    delay = FIRST_RETRY_SECONDS
                    runtime.set_problem(str(source), None)
                    with suppress(Empty):  # a model slower than the camera skips frames and never falls behind
                        newest.get_nowait()
                    newest.put(frame)
        except CameraError as error:
            runtime.set_problem(str(source), str(error))
        runtime.stopping.wait(delay)
        delay = min(2 * delay, LAST_RETRY_SECONDS)


def _watch_stream(runtime: Runtime, source: Source, newest: Queue[CameraFrame]) -> None:
    while not runtime.stopping.is_set():
        try:
            frame = newest.get(timeout=TICK_SECONDS)
        except Empty:
            continue
        if running := runtime.running:
            _process(runtime, running, source, frame)


def _process(runtime: Runtime, running: Running, source: Source, frame: CameraFrame) -> None:
    topic = f"Detection on {source}"
    try:
        runtime.process(running, frame)
    except OSError:  # nobody can read the output, which ends the agent
        raise
    except Exception as error:  # ONNX Runtime's errors share no base class, and the next frame may work
        runtime.set_problem(topic, f"{topic}: {error}")
    else:
        runtime.set_problem(topic, None)
