"""Small labelled scenes, and pycocotools as the reference that scores them."""

import contextlib
import io

import numpy as np
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pipeline.core.detections import HEAD, HELMET, UNSURE, Detections
from pipeline.core.samples import Sample

CLASSES = (HELMET, HEAD)


def sample(truth, number=0, **fields):
    defaults = {"width": 320, "height": 192, "covers": CLASSES, "split": "test", "group": f"group-{number}"}
    return Sample(frame=str(number), truth=truth, **defaults | fields)


@st.composite
def crowded_scenes(draw):
    """Samples and candidates on a coarse grid, so that overlaps and scores tie often. Some frames are dense."""
    random = np.random.default_rng(draw(st.integers(0, 10**6)))

    def boxes(count, spread):
        corners = random.integers(0, spread, (count, 2)) * 4
        return np.hstack([corners, corners + random.integers(3, 6, (count, 2)) * 4])

    samples, found = [], []
    for number in range(draw(st.integers(1, 4))):
        targets, count, spread = draw(st.sampled_from([(0, 4, 3), (3, 0, 3), (4, 12, 3), (8, 30, 6), (40, 400, 30)]))
        labels = random.choice([*CLASSES, UNSURE], targets, p=[0.4, 0.5, 0.1])
        samples.append(sample(Detections.of(boxes(targets, spread), labels), number))
        scores = random.integers(1, 21, count) / 20
        found.append(Detections.of(boxes(count, spread), random.choice(CLASSES, count), scores))
    return samples, found


def coco_truth(samples):
    """An `unsure` box becomes a crowd of each class."""
    annotations = [
        {"image_id": image, "category_id": category, "bbox": _xywh(box), "area": 1, "iscrowd": int(label == UNSURE)}
        for image, one in enumerate(samples, 1)
        for box, label in zip(one.truth.boxes, one.truth.labels, strict=True)
        for category, name in enumerate(CLASSES, 1)
        if label in (name, UNSURE)
    ]
    return {
        "info": {},
        "images": [
            {"id": image, "width": one.width, "height": one.height, "plant": one.plant, "group": one.group}
            for image, one in enumerate(samples, 1)
        ],
        "categories": [{"id": category, "name": name} for category, name in enumerate(CLASSES, 1)],
        "annotations": [row | {"id": number} for number, row in enumerate(annotations, 1)],
    }


def coco_results(detections):
    return [
        {"image_id": image, "category_id": CLASSES.index(label) + 1, "bbox": _xywh(box), "score": float(score)}
        for image, found in enumerate(detections, 1)
        for box, label, score in zip(found.boxes, found.labels, found.scores, strict=True)
    ]


def reference_ap(samples, detections):
    """(AP50, AP) by pycocotools; 0 where it has no answer."""
    results = coco_results(detections)
    if not results:
        return 0.0, 0.0
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = coco_truth(samples)
        truth.createIndex()
        scorer = COCOeval(truth, truth.loadRes(results), "bbox")
        scorer.params.areaRng, scorer.params.maxDets = scorer.params.areaRng[:1], [100]
        scorer.evaluate()
        scorer.accumulate()
    precision = scorer.eval["precision"]
    return tuple(part[part > -1].mean() if (part > -1).any() else 0.0 for part in (precision[0], precision))


def _xywh(box):
    return [*box[:2].tolist(), *(box[2:] - box[:2]).tolist()]
