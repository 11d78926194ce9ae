"""The sweep against a loop that runs NMS and a COCO evaluator for each of the paper's 861 cells.

    python -m benchmarks.sweep --data FOLDER --cells 40   # labelled photos, through the starter model
    python -m benchmarks.sweep --data truth.json --results raw.json

All three get the same candidates, those scoring 0.30 or more. Inference and reading files are not timed.
"""

import contextlib
import io
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import hotcoco
import numpy as np
import typer
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pipeline.cli.output import print_table
from pipeline.core.detections import UNSURE, Detections
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.datasets.formats.read import read_samples
from pipeline.evaluation.choice import PAPER_CONFIDENCES
from pipeline.evaluation.coco import read_comparison
from pipeline.evaluation.matching import crowd_of
from pipeline.evaluation.stages import collect_candidates
from pipeline.evaluation.sweep import CONFIDENCES, IOUS, sweep
from pipeline.inference.bundle import Bundle
from pipeline.inference.nms import suppress
from pipeline.inference.starter import STARTER_BUNDLE

LOWEST, HIGHEST = PAPER_CONFIDENCES
CELLS = [
    (row, column) for row, value in enumerate(CONFIDENCES) if LOWEST <= value <= HIGHEST for column in range(len(IOUS))
]


def load(data: Path, results: Path | None, photos: int) -> tuple[list[Sample], list[Detections], Sequence[str]]:
    """Samples, their candidates and the classes."""
    params = Params()
    if results:
        files = read_comparison(data, [results], params)
        samples, candidates, classes = files.samples[:photos], files.results[0][:photos], files.classes
    else:
        samples, classes = read_samples(data, params)[0][-photos:], params.classes
        candidates = collect_candidates(Bundle.open(STARTER_BUNDLE), samples)
    return samples, [found[found.scores >= LOWEST] for found in candidates], classes


def coco_rows(frames: Sequence[Detections], classes: Sequence[str]) -> list[dict[str, Any]]:
    """Boxes as COCO annotations or results."""
    return [
        {"image_id": image, "category_id": category, "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
        | ({} if label == name else {"iscrowd": 1})
        for image, found in enumerate(frames, 1)
        for (x1, y1, x2, y2), label, score in zip(
            found.boxes.tolist(), found.labels.tolist(), found.scores.tolist(), strict=True
        )
        for category, name in enumerate(classes, 1)
        if label in (name, UNSURE, crowd_of(name))
    ]


def evaluate(evaluator: Any, truth: Any, rows: list[dict[str, Any]]) -> float:
    """AP50, with the evaluator told to compute nothing else."""
    if not rows:
        return 0.0
    scorer = evaluator(truth, truth.loadRes(rows), "bbox")
    settings = scorer.params
    settings.iouThrs, settings.areaRng, settings.areaRngLbl, settings.maxDets = [0.5], [[0, 1e10]], ["all"], [100]
    scorer.params = settings
    scorer.evaluate()
    scorer.accumulate()
    precision = np.asarray(scorer.eval["precision"])
    return float(precision[precision > -1].mean())


def main(
    data: Annotated[Path, typer.Option(help="A labelled folder or, with --results, a COCO truth file.")],
    results: Annotated[Path | None, typer.Option(help="COCO results from before NMS.")] = None,
    photos: int = 442,
    cells: Annotated[int, typer.Option(help="Loop over only this many cells, and scale their time up.")] = len(CELLS),
) -> None:
    """Print each method's time, and its largest difference from the sweep's AP50."""
    samples, candidates, classes = load(data, results, photos)
    start = time.perf_counter()
    ours = sweep(samples, candidates, classes, ["plain"], 0.95).mean("ap50")
    sweeping = time.perf_counter() - start

    annotations = coco_rows([sample.truth for sample in samples], classes)
    dataset = {
        "info": {},
        "images": [{"id": image, "width": 1, "height": 1} for image in range(1, len(samples) + 1)],
        "categories": [{"id": category, "name": name} for category, name in enumerate(classes, 1)],
        "annotations": [{"id": number, "area": 1, "iscrowd": 0} | row for number, row in enumerate(annotations, 1)],
    }
    chosen = [CELLS[index] for index in np.random.default_rng(0).permutation(len(CELLS))[:cells]]
    with contextlib.redirect_stdout(io.StringIO()):
        reference = COCO()
        reference.dataset = dataset
        reference.createIndex()
        peers = {"pycocotools": (COCOeval, reference), "hotcoco": (hotcoco.COCOeval, hotcoco.COCO(dataset))}
        suppressing, evaluating, gaps = 0.0, dict.fromkeys(peers, 0.0), dict.fromkeys(peers, 0.0)
        for row, column in chosen:
            start = time.perf_counter()
            kept = [suppress(found[found.scores >= CONFIDENCES[row]], IOUS[column]) for found in candidates]
            suppressing += time.perf_counter() - start
            for name, peer in peers.items():
                rows = coco_rows(kept, classes)
                start = time.perf_counter()
                gaps[name] = max(gaps[name], abs(evaluate(*peer, rows) - ours[row, column]))
                evaluating[name] += time.perf_counter() - start

    scale = len(CELLS) / len(chosen)
    print(f"{len(samples)} photos, {sum(map(len, candidates))} candidates, {len(chosen)} of {len(CELLS)} cells looped")
    table = [["sweep", f"{sweeping:.2f}", "", "1", ""]]
    for name, seconds in evaluating.items():
        total = (seconds + suppressing) * scale
        table.append(
            [name, f"{total:.1f}", f"{suppressing * scale:.1f}", f"{total / sweeping:.0f}", f"{gaps[name]:.0e}"]
        )
    print_table(["Method", "Seconds", "Of which NMS", "Times the sweep's", "Largest difference"], table)


if __name__ == "__main__":
    typer.run(main)
