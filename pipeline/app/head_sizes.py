"""Whether the heads in a camera's view are large enough for its fleet's champion."""

import math
import os
import threading
from dataclasses import dataclass, replace

import numpy as np
from sqlalchemy import select

from pipeline.cameras.sources import CameraFrame
from pipeline.cameras.zones import in_zone
from pipeline.core.detections import HEAD, HELMET, Detections, box_iou
from pipeline.core.settings.cameras import Camera
from pipeline.core.settings.training import Preprocessing
from pipeline.inference.detector import Detector
from pipeline.store.store import Store
from pipeline.store.tables.frames import Annotation, Frame

MIN_PIXELS = 12
"""The height of a head, as the network sees it, below which most are missed."""
LABELLED_FRAMES, ENOUGH_LABELS = 50, 5
CLOSE_LOOK = 1920
MIN_SCORE = 0.5


@dataclass(frozen=True)
class HeadSize:
    """The median height of a camera's heads, in its own pixels."""

    pixels: int
    advice: str | None
    """What to do, if they are too small."""


class HeadSizes:
    """Measures cameras from many threads, one frame per core at a time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._detectors: dict[str, tuple[Detector, Detector]] = {}
        self._catalog = threading.Lock()
        self._cores = threading.Semaphore(min(os.cpu_count() or 1, 4))

    def measure(self, camera: Camera, frame: CameraFrame) -> HeadSize | None:
        """From its newest labels, or else from who is in this frame. None if there is nobody to measure."""
        with self._catalog:
            usual, close = self._load(camera.fleet)
            heights = self._labelled(camera, frame)
        side, size = max(frame.width, frame.height), usual.bundle.manifest.preprocessing.size
        if len(heights) < ENOUGH_LABELS:
            with self._cores:
                found = _sure(usual, camera, frame)
                heights += _heights(found, camera, frame)
                if size < min(side, CLOSE_LOOK):  # the heads in question are those that the usual look misses
                    closer = _sure(close, camera, frame)
                    heights += _heights(closer[box_iou(closer.boxes, found.boxes).sum(axis=1) == 0], camera, frame)
        if not heights:
            return None
        pixels = max(1, round(float(np.median(heights))))
        return HeadSize(pixels, _advice(pixels, side, size))

    def _load(self, fleet: str) -> tuple[Detector, Detector]:
        if fleet not in self._detectors:
            bundle = self._store.bundle(self._store.champion(fleet))
            unshrunk = bundle.manifest.model_copy(update={"preprocessing": Preprocessing(size=CLOSE_LOOK)})
            self._detectors[fleet] = Detector(bundle, 1), Detector(replace(bundle, manifest=unshrunk), 1)
        return self._detectors[fleet]

    def _labelled(self, camera: Camera, frame: CameraFrame) -> list[float]:
        alike = Frame.camera == camera.name, Frame.width == frame.width, Frame.height == frame.height
        query = select(Annotation.boxes).join(Frame).where(*alike).order_by(Frame.captured_at.desc())
        with self._store.read() as session:
            rows = [box for boxes in session.scalars(query.limit(LABELLED_FRAMES)) for box in boxes]
        return _heights(Detections.from_rows(rows), camera, frame)


def _sure(detector: Detector, camera: Camera, frame: CameraFrame) -> Detections:
    found = detector.detect(frame.pixels, detector.bundle.manifest.thresholds.at(camera.plant))
    return found[found.scores >= MIN_SCORE]


def _heights(found: Detections, camera: Camera, frame: CameraFrame) -> list[float]:
    counted = np.isin(found.labels, (HEAD, HELMET)) & in_zone(found.boxes, camera.zone, frame.width, frame.height)
    return [bottom - top for _, top, _, bottom in found.boxes[counted].tolist()]


def _advice(pixels: int, side: int, size: int) -> str | None:
    seen = pixels * min(1, size / side)
    if seen >= MIN_PIXELS:
        return None
    finding = f"Heads are {pixels} px tall, {math.floor(seen)} px for the model, which needs {MIN_PIXELS}."
    if pixels < MIN_PIXELS:
        return f"{finding} Zoom in, or use the camera's main stream."
    needed = 32 * math.ceil(MIN_PIXELS * side / pixels / 32)
    return f"{finding} Zoom in, or retrain with `preprocessing.size` {needed} or more."
