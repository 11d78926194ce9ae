"""Scoring frames with each fleet's champion, and with its challenger, from many threads."""

import os
import threading
from dataclasses import dataclass

from sqlalchemy import exists, select

from pipeline.core.detections import Detections
from pipeline.core.images import Pixels
from pipeline.core.settings.cameras import Camera
from pipeline.inference.bundle import Thresholds
from pipeline.inference.detector import Detector
from pipeline.inference.hardness import candidate_floor
from pipeline.inference.nms import apply_thresholds
from pipeline.store.store import Store
from pipeline.store.tables.release import Decision, Judgement


@dataclass(frozen=True)
class Scored:
    """What a model made of a frame."""

    model: str
    candidates: Detections
    thresholds: Thresholds
    detections: Detections


class Champions:
    """Each model is loaded once, on first use, and scores one frame per core at a time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._champions = {fleet: store.champion(fleet) for fleet in store.workspace.site.fleets}
        self._challengers = {fleet: _challenger(store, fleet, model) for fleet, model in self._champions.items()}
        self._detectors: dict[str, Detector] = {}
        self._loading = threading.Lock()
        # A network's working memory is large: 113 frames at once would be no faster, and would not fit.
        self._core_count = min(os.cpu_count() or 1, 8)
        self._cores = threading.Semaphore(self._core_count)
        self._asking: set[int] = set()

    @property
    def is_behind(self) -> bool:
        """Whether a frame given now would wait for a core."""
        return len(self._asking) >= self._core_count

    def score(self, camera: Camera, pixels: Pixels) -> Scored:
        """Run the champion of the camera's fleet."""
        return self._run(self._champions[camera.fleet], camera, pixels)

    def second_opinion(self, camera: Camera, pixels: Pixels) -> Scored | None:
        """Run its challenger, if it has one."""
        model = self._challengers[camera.fleet]
        return self._run(model, camera, pixels) if model else None

    def _run(self, model: str, camera: Camera, pixels: Pixels) -> Scored:
        with self._loading:
            if model not in self._detectors:
                self._detectors[model] = Detector(self._store.bundle(model), threads=1)
        detector = self._detectors[model]
        thresholds = detector.bundle.manifest.thresholds.at(camera.plant)
        self._asking.add(threading.get_ident())
        try:
            with self._cores:
                candidates = detector.candidates(pixels, candidate_floor(thresholds))
        finally:
            self._asking.discard(threading.get_ident())
        return Scored(model, candidates, thresholds, apply_thresholds(candidates, thresholds))


def _challenger(store: Store, fleet: str, champion: str) -> str | None:
    """The newest candidate against this champion that neither the gate nor a person has turned down."""
    refusals = Decision.model == Judgement.candidate, Decision.action.in_(("reject", "rollback"))
    query = select(Judgement.candidate).where(
        Judgement.fleet == fleet,
        Judgement.incumbent == champion,
        Judgement.candidate != champion,
        Judgement.verdict != "fail",
        ~exists().where(*refusals),
    )
    with store.read() as session:
        return session.scalar(query.order_by(Judgement.created_at.desc()).limit(1))
