"""What the training benchmarks share."""

import contextlib
import io
import time
from dataclasses import replace

import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pipeline.core.settings.params import Params
from pipeline.core.splits import unit_hash
from pipeline.datasets.formats.read import read_samples
from pipeline.inference.detector import Detector
from pipeline.inference.nms import suppress
from pipeline.training import loop
from pipeline.training.export import export_bundle
from pipeline.training.job import train_weights

CLASSES = Params().classes
TUNING_SHARE = 0.06


def read_photos(folder):
    """A set's train photos, with a part of them split off for tuning, and its val photos: (train, tuning, val)."""
    samples, _ = read_samples(folder, Params())
    train = [sample for sample in samples if sample.split == "train"]
    return (
        [sample for sample in train if unit_hash("tune" + sample.group) >= TUNING_SHARE],
        [replace(sample, split="val") for sample in train if unit_hash("tune" + sample.group) < TUNING_SHARE],
        [sample for sample in samples if sample.split == "val"],
    )


def count_cpu_seconds():
    """Train on one thread and make `minutes` mean CPU time, so that other work on the machine changes no budget."""
    torch.set_num_threads(1)
    loop.clock = time.process_time


def train_and_export(samples, params, folder, warm_start=None):
    """The bundle, and the run's metrics."""
    weights = folder / "weights.safetensors"
    trained = train_weights(
        samples, params, weights=weights, reports=folder / "reports", checkpoints=folder, warm_start=warm_start
    )
    return export_bundle(weights, params.preprocessing, trained.lineage, folder / "bundle"), trained.metrics


def score_bundle(bundle, samples, threads=0):
    """`coco_scores` of everything that the bundle finds, after its NMS."""
    detector, thresholds = Detector(bundle, threads), bundle.manifest.thresholds
    found = [suppress(detector.candidates(sample.pixels()), thresholds.iou, thresholds.nms) for sample in samples]
    return coco_scores(samples, found)


def coco_scores(samples, detections):
    """AP50, AP50:95 and each class's AP50, by pycocotools."""

    def rows(per_frame):
        return [
            {
                "image_id": image,
                "category_id": CLASSES.index(label),
                "bbox": [left, top, right - left, bottom - top],
                "area": (right - left) * (bottom - top),
                "iscrowd": 0,
                "score": score,
            }
            for image, found in enumerate(per_frame)
            for (left, top, right, bottom), label, score in zip(found.boxes, found.labels, found.scores, strict=True)
        ]

    if not (results := rows(detections)):
        return dict.fromkeys(("ap50", "ap", *CLASSES), 0.0)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {
            "info": {},
            "images": [{"id": image} for image in range(len(samples))],
            "categories": [{"id": index} for index in range(len(CLASSES))],
            "annotations": [row | {"id": id} for id, row in enumerate(rows(s.truth for s in samples), 1)],
        }
        truth.createIndex()
        scoring = COCOeval(truth, truth.loadRes(results), "bbox")
        scoring.params.areaRng, scoring.params.areaRngLbl = scoring.params.areaRng[:1], ["all"]
        scoring.evaluate()
        scoring.accumulate()
    precision = scoring.eval["precision"][:, :, :, 0, -1]
    by_class = {label: precision[0, :, index].mean() for index, label in enumerate(CLASSES)}
    return {
        key: round(float(value), 4)
        for key, value in {"ap50": precision[0].mean(), "ap": precision.mean(), **by_class}.items()
    }
