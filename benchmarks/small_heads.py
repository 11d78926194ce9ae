"""Recall of 12-30 px heads in 1080p frames, and the frame rate, for three `preprocessing` settings.

The frames are simulated: val photos, each shrunk until its median box is that small, laid side by side.

python -m benchmarks.small_heads --data hard-hat-workers
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import CLASSES, read_photos
from pipeline.core.detections import Detections, box_area, box_iou
from pipeline.core.images import resize
from pipeline.core.settings.training import Preprocessing
from pipeline.inference.bundle import MODEL_FILE, Bundle
from pipeline.inference.detector import Detector
from pipeline.inference.starter import STARTER_BUNDLE

SMALLEST, LARGEST = 12, 30
SETTINGS = ((640, None), (1280, 736), (1920, 704))
CELL_WIDTH, CELL_HEIGHT, COLUMNS, ROWS = 384, 270, 5, 4


def compose(photos, random):
    frame, boxes, labels = np.full((ROWS * CELL_HEIGHT, COLUMNS * CELL_WIDTH, 3), 114, dtype=np.uint8), [], []
    for cell, photo in enumerate(photos):
        wanted = random.uniform(SMALLEST, LARGEST) / np.median(np.sqrt(box_area(photo.truth.boxes)))
        zoom = min(wanted, CELL_WIDTH / photo.width, CELL_HEIGHT / photo.height)
        width, height = int(photo.width * zoom), int(photo.height * zoom)
        left, top = cell % COLUMNS * CELL_WIDTH, cell // COLUMNS * CELL_HEIGHT
        frame[top : top + height, left : left + width] = resize(photo.pixels(), width, height)
        boxes += list(photo.truth.boxes * ([width / photo.width, height / photo.height] * 2) + [left, top] * 2)
        labels += list(photo.truth.labels)
    truth = Detections.of(boxes, labels)
    sides = np.sqrt(box_area(truth.boxes))
    return frame, truth[(sides >= SMALLEST) & (sides <= LARGEST)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", type=Path, default=STARTER_BUNDLE)
    options = parser.parse_args()
    photos = [photo for photo in read_photos(options.data)[2] if len(photo.truth)]
    random, cells, bundle = np.random.default_rng(0), COLUMNS * ROWS, Bundle.open(options.model)
    frames = [compose(photos[start : start + cells], random) for start in range(0, len(photos), cells)]
    for size, tile in SETTINGS:
        preprocessing = Preprocessing(size=size, tile=tile)
        with tempfile.TemporaryDirectory() as scratch:
            manifest = bundle.manifest.model_copy(update={"preprocessing": preprocessing})
            detector = Detector(Bundle.create(Path(scratch), (bundle.folder / MODEL_FILE).read_bytes(), manifest))
        detector.detect(frames[0][0])
        started = time.perf_counter()
        found = [detector.detect(frame) for frame, _ in frames]
        print(f"size {size}, tile {tile}: {len(frames) / (time.perf_counter() - started):.1f} frames/s", end="")
        for label in CLASSES:
            pairs = zip(frames, found, strict=True)
            overlaps = (box_iou(truth.named(label).boxes, boxes.named(label).boxes) for (_, truth), boxes in pairs)
            hits = np.concatenate([(overlap >= 0.5).any(axis=1) for overlap in overlaps])
            print(f", {label} recall {hits.mean():.3f} of {len(hits)}", end="")
        print()


if __name__ == "__main__":
    main()
