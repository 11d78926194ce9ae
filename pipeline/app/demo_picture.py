"""The picture that the demo ends with."""

from pathlib import Path

import cv2
import numpy as np

from pipeline.app.layout import DATA
from pipeline.core.detections import HEAD
from pipeline.core.drawing import draw_detections, side_by_side
from pipeline.core.images import encode_jpeg
from pipeline.datasets.versions import load_samples
from pipeline.inference.detector import Detector
from pipeline.store.store import Store

FRAMES = 3
TITLE_HEIGHT = 30


def draw_before_and_after(store: Store, before: str, after: str, path: Path) -> Path:
    """Both models on the first test frames that hold a bare head. Neither model has a say in which."""
    _, samples = load_samples(store.workspace.root / DATA)
    ranked = sorted(samples, key=lambda sample: (sample.split != "test", not len(sample.truth.named(HEAD))))
    frames, rows = [sample.pixels() for sample in ranked[:FRAMES]], []
    for title, model in (("Before: the starter model", before), ("After: retrained on this site", after)):
        detector = Detector(store.bundle(model))
        row = side_by_side([draw_detections(frame, detector.detect(frame)) for frame in frames], height=256)
        banner = np.full((TITLE_HEIGHT, row.shape[1], 3), 255, dtype=np.uint8)
        cv2.putText(
            banner, f"{title} (simulated footage)", (8, 21), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1, cv2.LINE_AA
        )
        rows += [banner, row]
    path.write_bytes(encode_jpeg(np.vstack(rows), 88))
    return path
