"""What a model did on the test frames, box by box."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pipeline.core.detections import Detections, Floats, box_area
from pipeline.core.progress import Progress
from pipeline.core.samples import Sample
from pipeline.core.settings.runtime import RuntimeName
from pipeline.evaluation.matching import (
    FALSE_ALARM,
    MATCH_IOU,
    Flags,
    Integers,
    frame_weights,
    group_numbers,
    match,
    ranked,
)
from pipeline.inference.bundle import Bundle
from pipeline.inference.detector import Detector
from pipeline.inference.nms import apply_thresholds, suppress


@dataclass(frozen=True)
class Run:
    """One model's output, frame by frame."""

    id: str
    reported: list[Detections] = field(default_factory=list)
    """At its shipped thresholds."""
    scored: list[Detections] = field(default_factory=list)
    """After NMS, with low scores too where they are known: for AP."""
    seconds: list[float] = field(default_factory=list)
    """Empty if the model was run elsewhere."""
    runtime: RuntimeName | None = None


def run_bundles(
    entries: Sequence[tuple[Bundle, RuntimeName]], samples: Sequence[Sample], progress: Progress | None = None
) -> dict[tuple[str, RuntimeName], Run]:
    """Run each distinct entry once on each frame, and give the runs by bundle id and runtime.

    They take turns to go first, so a busy machine slows them all alike.
    """
    distinct = {(bundle.id, runtime): bundle for bundle, runtime in entries}
    runs = {(model, runtime): Run(model, runtime=runtime) for model, runtime in distinct}
    turns = [(Detector(distinct[model, runtime], runtime=runtime), run) for (model, runtime), run in runs.items()]
    for done, sample in enumerate(samples, 1):
        pixels = sample.pixels()
        for detector, run in turns if done % 2 else reversed(turns):
            thresholds = detector.bundle.manifest.thresholds.at(sample.plant)
            start = time.perf_counter()
            candidates = detector.candidates(pixels)
            run.reported.append(apply_thresholds(candidates, thresholds))
            run.seconds.append(time.perf_counter() - start)
            run.scored.append(suppress(candidates, thresholds.iou, thresholds.nms))
        if progress:
            progress(done, len(samples))
    return runs


@dataclass(frozen=True)
class Targets:
    """The T true boxes of one class, on the frames that cover it. Every array is (T,)."""

    weights: Floats
    groups: Integers
    plants: NDArray[np.str_]
    """Empty where a frame is from no plant."""
    light: NDArray[np.str_]
    """`day`, `night`, or empty."""
    areas: Floats

    @classmethod
    def of(cls, samples: Sequence[Sample], label: str) -> Self:
        """In the order of `examine`."""
        boxes = [_true_boxes(sample, label) for sample in samples]
        frames = np.repeat(np.arange(len(samples)), [len(on_frame) for on_frame in boxes] or 0)
        light = {True: "night", False: "day", None: ""}
        return cls(
            weights=frame_weights(samples, label)[frames],
            groups=group_numbers(samples)[frames],
            plants=np.array([sample.plant or "" for sample in samples], dtype=np.str_)[frames],
            light=np.array([light[sample.night] for sample in samples], dtype=np.str_)[frames],
            areas=box_area(np.concatenate([np.zeros((0, 4)), *boxes])),
        )


@dataclass(frozen=True)
class Findings:
    """How one model did on one class."""

    by_frame: list[Flags]
    """Which of each frame's true boxes it found."""
    false_alarms: Floats
    """On each frame."""

    @property
    def found(self) -> Floats:
        """1 or 0 for each of `Targets`."""
        return np.concatenate([np.zeros(0), *self.by_frame])


def examine(samples: Sequence[Sample], run: Run, label: str) -> Findings:
    """Match all that a model reported: a device has no limit of boxes a frame, so neither has this."""
    by_frame, false_alarms = [], np.zeros(len(samples))
    for frame, (sample, reported) in enumerate(zip(samples, run.reported, strict=True)):
        found = np.zeros(len(_true_boxes(sample, label)), dtype=bool)
        if label in sample.covers:
            outcomes = match(ranked(reported, label).boxes, sample.truth, label, np.array([MATCH_IOU]))
            found[outcomes[outcomes >= 0]] = True
            false_alarms[frame] = np.count_nonzero(outcomes == FALSE_ALARM)
        by_frame.append(found)
    return Findings(by_frame, false_alarms)


def _true_boxes(sample: Sample, label: str) -> Floats:
    boxes: Floats = sample.truth.boxes[(sample.truth.labels == label) & (label in sample.covers)]
    return boxes
