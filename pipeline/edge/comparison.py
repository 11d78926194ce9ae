"""Counting what a candidate and the champion make of the same frames."""

import statistics
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from pipeline.core.detections import HEAD, Detections
from pipeline.core.messages import Comparison, Tally, Trial
from pipeline.inference.bundle import Bundle, Thresholds
from pipeline.inference.detector import Detector
from pipeline.inference.hardness import candidate_floor
from pipeline.inference.nms import apply_thresholds
from pipeline.inference.tracking import Tracker

LATENCY_FRAMES = 51

Look = Callable[[Detector, float], tuple[Detections, bool]]
"""Gives one frame's candidates above a floor, and whether the network ran on all of the frame."""


@dataclass(frozen=True)
class Observation:
    """What one model made of one frame."""

    bundle: Bundle
    thresholds: Thresholds
    candidates: Detections
    detections: Detections
    milliseconds: float | None
    """Known only when the network ran on the whole frame."""

    @property
    def model(self) -> str:
        """The hash of the bundle that really ran."""
        return self.bundle.id


def examine(detector: Detector, look: Look, plant: str | None) -> Observation:
    """Run a model on a frame, at its plant's thresholds."""
    thresholds, started = detector.bundle.manifest.thresholds.at(plant), time.perf_counter()
    candidates, whole = look(detector, candidate_floor(thresholds))
    detections = apply_thresholds(candidates, thresholds)
    milliseconds = 1000 * (time.perf_counter() - started) if whole else None
    return Observation(detector.bundle, thresholds, candidates, detections, milliseconds)


@dataclass
class _Side:
    """One model's counts."""

    boxes: int = 0
    heads: int = 0
    people: int = 0
    bare: int = 0
    trackers: defaultdict[str, Tracker] = field(default_factory=lambda: defaultdict(Tracker))
    seen_bare: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    latencies: deque[float] = field(default_factory=lambda: deque(maxlen=LATENCY_FRAMES))

    def add(self, camera: str, seen: Observation, seconds: float) -> None:
        tracker, known = self.trackers[camera], self.seen_bare[camera]
        tracks = tracker.update(seen.detections, seconds)
        bare = {track.id for track in tracks if track.last.label == HEAD}
        self.boxes += len(seen.detections)
        self.heads += len(seen.detections.named(HEAD))
        self.people += sum(track.hits == 1 for track in tracks)
        self.bare += len(bare - known)
        self.seen_bare[camera] = (known | bare) & {track.id for track in tracker.tracks}
        if seen.milliseconds is not None:
            self.latencies.append(seen.milliseconds)

    def tally(self) -> Tally:
        latency = statistics.median(self.latencies) if self.latencies else None
        counts = {"boxes": self.boxes, "heads": self.heads, "people": self.people, "bare": self.bare}
        return Tally(**counts, timed=len(self.latencies), latency_ms=latency)


class Contest:
    """One stage of a rollout on this device. `companion` is whichever of the two models does not serve."""

    def __init__(self, trial: Trial, companion: Detector) -> None:
        self.trial, self.companion = trial, companion
        self._candidate, self._champion = _Side(), _Side()
        self._frames = self._errors = 0

    def add(self, camera: str, seconds: float, served: Observation | None, beside: Observation | None) -> None:
        """Count one frame. None stands for an error."""
        candidate, champion = (served, beside) if self.trial.serving else (beside, served)
        if champion is None:  # the fault may be the frame's, and there is nothing to compare with
            return
        self._frames += 1
        if candidate is None:
            self._errors += 1
        else:
            self._candidate.add(camera, candidate, seconds)
            self._champion.add(camera, champion, seconds)

    def comparison(self) -> Comparison:
        """The counts since the stage began here."""
        return Comparison(
            trial=self.trial,
            frames=self._frames,
            errors=self._errors,
            candidate=self._candidate.tally(),
            champion=self._champion.tally(),
        )
