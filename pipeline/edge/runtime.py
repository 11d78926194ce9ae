"""What the agent's threads share: the running model, its counts, and what is going wrong."""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pipeline.cameras.readers import CameraFrame
from pipeline.core.messages import MAX_PROBLEM_LENGTH, MAX_PROBLEMS, Report
from pipeline.inference.detector import Detector

log = logging.getLogger("pipeline.edge")


@dataclass(eq=False)
class Running:
    """A loaded model and what it has done."""

    detector: Detector
    frames: int = 0
    detections: Counter[str] = field(default_factory=Counter)

    @property
    def id(self) -> str:
        """The hash of the bundle that is really loaded."""
        return self.detector.bundle.id


class Runtime:
    """Each frame takes the model once and keeps it to the end, so a swap always falls between two frames."""

    def __init__(self, emit: Callable[[dict[str, Any]], None]) -> None:
        self.running: Running | None = None
        self.stopping = threading.Event()
        self.news = threading.Event()
        """Set when the hub should hear something before the next poll."""
        self._emit = emit
        self._problems: dict[str, str] = {}
        self._lock = threading.Lock()
        self._output = threading.Lock()

    @property
    def model(self) -> str | None:
        """The id of the running model, if there is one."""
        return self.running.id if self.running else None

    def swap(self, detector: Detector) -> None:
        """Give the next frames to another model."""
        self.running = Running(detector)
        log.info("Running model %s.", self.running.id[:12])
        self.news.set()

    def process(self, running: Running, frame: CameraFrame) -> None:
        """Detect on one frame, count, and emit its line."""
        found = running.detector.detect(frame.pixels)
        height, width = frame.pixels.shape[:2]
        line = {"source": frame.source, "index": frame.index, "width": width, "height": height}
        line |= {"captured_at": frame.captured_at.isoformat(), "model": running.id, "detections": found.to_rows()}
        with self._output:
            self._emit(line)
        with self._lock:
            running.frames += 1
            running.detections.update(found.labels.tolist())

    def set_problem(self, topic: str, problem: str | None) -> None:
        """Note what is wrong with one part, or that nothing is. Only a change is logged."""
        with self._lock:
            before = self._problems.pop(topic, None)
            if problem:
                self._problems[topic] = problem
        if problem != before:
            log.warning("%s", problem or f"{topic}: working again.")
            self.news.set()

    def report(self, pinned: bool, poll_seconds: float) -> Report:
        """The present, for the hub."""
        running = self.running
        with self._lock:
            return Report(
                running=running.id if running else None,
                frames=running.frames if running else 0,
                detections=dict(running.detections) if running else {},
                pinned=pinned,
                problems=[problem[:MAX_PROBLEM_LENGTH] for problem in self._problems.values()][:MAX_PROBLEMS],
                poll_seconds=poll_seconds,
            )
