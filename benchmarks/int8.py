"""What INT8 and bfloat16 cost in accuracy: a bundle and its INT8 copy on a set's val photos, scored by pycocotools.

python -m benchmarks.int8 --data hard-hat-workers
"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.common import coco_scores, read_photos
from pipeline.cli.output import print_table
from pipeline.evaluation.stages import collect_candidates
from pipeline.inference.bundle import Bundle
from pipeline.inference.detector import Detector
from pipeline.inference.nms import suppress
from pipeline.inference.starter import STARTER_BUNDLE
from pipeline.training.int8 import calibration_samples
from pipeline.training.quantise import quantise_bundle


def main(
    data: Annotated[Path, typer.Option(help="A labelled folder with train and val parts.")],
    model: Annotated[Path, typer.Option(help="A bundle.")] = STARTER_BUNDLE,
) -> None:
    """Calibrate on train photos, as a retrain does, and score both bundles on val."""
    train, _, val = read_photos(data)
    ours, rows = Bundle.open(model), []
    thresholds = ours.manifest.thresholds
    with tempfile.TemporaryDirectory() as scratch:
        int8 = quantise_bundle(ours, (sample.pixels() for sample in calibration_samples(train)), Path(scratch))
        for name, bundle, runtime in (
            ("float", ours, "onnxruntime"),
            ("INT8", int8, "openvino"),
            ("float", ours, "openvino-bf16"),
            ("INT8", int8, "openvino-bf16"),
        ):
            Detector(bundle, runtime=runtime).self_test()
            candidates = collect_candidates(bundle, val, runtime=runtime)
            scores = coco_scores(val, [suppress(found, thresholds.iou, thresholds.nms) for found in candidates])
            rows.append([name, runtime, *(f"{score:.4f}" for score in scores.values())])
    print_table(["Bundle", "Runtime", *scores], rows)


if __name__ == "__main__":
    typer.run(main)
