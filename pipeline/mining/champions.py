"""Scoring frames with each fleet's champion, from many threads."""

import os
import threading
from dataclasses import dataclass

from pipeline.cameras.scenes import Change
from pipeline.core.detections import Detections
from pipeline.core.images import Pixels
from pipeline.inference.detector import Detector
from pipeline.inference.hardness import Hardness, candidate_floor, judge
from pipeline.inference.nms import apply_thresholds
from pipeline.store.store import Store


@dataclass(frozen=True)
class Scored:
    """What a champion made of a frame."""

    model: str
    predictions: Detections
    hardness: Hardness


class Champions:
    """Each model is loaded once, on first use, and scores one frame per core at a time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._models = {fleet: store.champion(fleet) for fleet in store.workspace.site.fleets}
        self._detectors: dict[str, Detector] = {}
        self._loading = threading.Lock()
        # A network's working memory is large: 113 frames at once would be no faster, and would not fit.
        self._cores = threading.Semaphore(min(os.cpu_count() or 1, 8))

    def score(self, fleet: str, pixels: Pixels, change: Change) -> Scored:
        """Run the fleet's champion on a frame."""
        model = self._models[fleet]
        with self._loading:
            if model not in self._detectors:
                self._detectors[model] = Detector(self._store.bundle(model), threads=1)
        detector = self._detectors[model]
        thresholds = detector.bundle.manifest.thresholds
        with self._cores:
            candidates = detector.candidates(pixels, candidate_floor(thresholds))
            return Scored(model, apply_thresholds(candidates, thresholds), judge(candidates, thresholds, change))
