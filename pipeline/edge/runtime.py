"""What the agent's threads share: the running models, their counts, and what is going wrong."""

import logging
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, Full, Queue

from pipeline.core.messages import MAX_PROBLEM_LENGTH, MAX_PROBLEMS, Report
from pipeline.edge.comparison import Contest, Look, Observation, examine
from pipeline.inference.detector import Detector

log = logging.getLogger("pipeline.edge")

ERRORS_IN_A_ROW = 5
"""On one camera, after which the model counts as failing."""
WAITING_FRAMES = 8


@dataclass(frozen=True)
class Failure:
    """Why a model counts as failing, and a frame on which to try another."""

    error: str
    look: Look
    plant: str | None


@dataclass(eq=False)
class Running:
    """A loaded model and what it has done. Each new model and each stage of a rollout gets a new one."""

    detector: Detector
    contest: Contest | None = None
    frames: int = 0
    alarms: int = 0
    detections: Counter[str] = field(default_factory=Counter)
    errors_in_a_row: Counter[str] = field(default_factory=Counter)
    failure: Failure | None = None

    @property
    def id(self) -> str:
        """The hash of the bundle that is really loaded."""
        return self.detector.bundle.id


@dataclass(frozen=True)
class _Served:
    """A frame that waits for the companion model."""

    contest: Contest
    camera: str
    look: Look
    seconds: float
    plant: str | None
    seen: Observation | None


class Runtime:
    """Each frame takes the model once and keeps it to the end, so a swap always falls between two frames."""

    def __init__(self) -> None:
        self.running: Running | None = None
        self.stopping = threading.Event()
        self.news = threading.Event()
        """Set when the hub should hear something before the next poll."""
        self._problems: dict[str, str] = {}
        self._waiting: Queue[_Served] = Queue(WAITING_FRAMES)
        self._lock = threading.Lock()

    @property
    def model(self) -> str | None:
        """The id of the running model, if there is one."""
        return self.running.id if self.running else None

    @property
    def loaded(self) -> dict[str, Detector]:
        """The running model and its companion, by id."""
        if (running := self.running) is None:
            return {}
        detectors = [running.detector, running.contest.companion] if running.contest else [running.detector]
        return {detector.bundle.id: detector for detector in detectors}

    def swap(self, detector: Detector, contest: Contest | None = None) -> None:
        """Give the next frames to a model, and during a rollout also to its companion."""
        self.running = Running(detector, contest)
        beside = f", with {contest.companion.bundle.id[:12]} beside it" if contest else ""
        log.info("Running model %s%s.", self.running.id[:12], beside)
        self.news.set()

    def observe(self, camera: str, look: Look, seconds: float, plant: str | None = None) -> Observation | None:
        """Examine a frame with the serving model. None if there is none yet, or it failed on this frame.

        During a rollout `look` is called once more, later and from another thread, with the companion model.
        """
        if (running := self.running) is None:
            return None
        seen, topic = None, f"Detection on {camera}"
        try:
            seen = examine(running.detector, look, plant)
        except Exception as error:  # a runtime's errors share no base class, and the next frame may work
            self.set_problem(topic, f"{topic}: {error}")
            running.errors_in_a_row[camera] += 1
            if running.errors_in_a_row[camera] % ERRORS_IN_A_ROW == 0:
                running.failure = Failure(str(error), look, plant)
        else:
            self.set_problem(topic, None)
            with self._lock:
                del running.errors_in_a_row[camera]
                running.frames += 1
                running.detections.update(seen.detections.labels.tolist())
        if running.contest:
            with suppress(Full):  # a slow companion skips frames, and never holds up an alarm
                self._waiting.put_nowait(_Served(running.contest, camera, look, seconds, plant, seen))
        return seen

    def compare(self, wait_seconds: float = 0) -> None:
        """Give the oldest waiting frame to the companion model. One thread calls this."""
        try:
            frame = self._waiting.get(timeout=wait_seconds)
        except Empty:
            return
        if self.running and self.running.contest is not frame.contest:  # its stage is over
            return
        beside = None
        with suppress(Exception):  # the contest counts it, and the hub judges it
            beside = examine(frame.contest.companion, frame.look, frame.plant)
        with self._lock:
            frame.contest.add(frame.camera, frame.seconds, frame.seen, beside)

    def count_alarm(self) -> None:
        """Note that the running model raised an alarm."""
        with self._lock:
            if self.running:
                self.running.alarms += 1

    def set_problem(self, topic: str, problem: str | None) -> None:
        """Note what is wrong with one part, or that nothing is. Only a change is logged."""
        with self._lock:
            before = self._problems.pop(topic, None)
            if problem:
                self._problems[topic] = problem
        if problem != before:
            log.warning("%s", problem or f"{topic}: working again.")
            self.news.set()

    def problems(self) -> list[str]:
        """What is wrong now."""
        with self._lock:
            return list(self._problems.values())

    def report(self, pinned: bool, failed: dict[str, str], poll_seconds: float) -> Report:
        """The present, for the hub."""
        running, problems = self.running, self.problems()[:MAX_PROBLEMS]
        with self._lock:
            return Report(
                running=running.id if running else None,
                frames=running.frames if running else 0,
                alarms=running.alarms if running else 0,
                detections=dict(running.detections) if running else {},
                comparison=running.contest.comparison() if running and running.contest else None,
                pinned=pinned,
                failed={model: cause[:MAX_PROBLEM_LENGTH] for model, cause in failed.items()},
                problems=[problem[:MAX_PROBLEM_LENGTH] for problem in problems],
                poll_seconds=poll_seconds,
            )
