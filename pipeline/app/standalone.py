"""Training a bundle from a folder of labelled photos, with no workspace or server."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from pipeline.app.layout import WEIGHTS_FILE
from pipeline.core.errors import UserError
from pipeline.core.progress import Progress
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.evaluation.metrics import average_precision
from pipeline.evaluation.stages import choose_thresholds, collect_candidates
from pipeline.inference.bundle import MANIFEST_FILE
from pipeline.inference.nms import suppress
from pipeline.inference.starter import STARTER_WEIGHTS
from pipeline.models.weights import shares_backbone
from pipeline.training.export import export_bundle
from pipeline.training.job import train_weights

Meter = Callable[[str], AbstractContextManager[Progress]]
WORK_FOLDER = ".training"


def train_bundle(
    samples: Sequence[Sample],
    params: Params,
    out: Path,
    warm_start: Path | None,
    meter: Meter,
    teacher: Path = STARTER_WEIGHTS,
    unlabelled: Sequence[Sample] = (),
) -> dict[str, Any] | None:
    """Write a bundle into `out`, with its weights and reports beside it, and return its scores on val.

    `out` gets its bundle last, so a killed run can be resumed. Under `torchrun`, all processes but one return None.
    """
    if (out / MANIFEST_FILE).exists():
        raise UserError(f"{out} already holds a bundle. Give another --out, or delete that one.")
    if warm_start and not shares_backbone(warm_start, params.model):
        raise UserError(f"{warm_start} has another backbone than these settings. Leave out --weights, or match them.")
    work, reports = out / WORK_FOLDER, out / "reports"
    work.mkdir(parents=True, exist_ok=True)
    with meter("Training") as progress:
        trained = train_weights(
            samples,
            params,
            weights=out / WEIGHTS_FILE,
            reports=reports / "train",
            checkpoints=work,
            warm_start=warm_start,
            teacher=teacher,
            unlabelled=unlabelled,
            progress=progress,
        )
    if trained is None:
        return None

    exported = export_bundle(out / WEIGHTS_FILE, params.preprocessing, trained.lineage, work)
    val = [sample for sample in samples if sample.split == "val"]
    with meter("Scoring on val") as progress:
        candidates = collect_candidates(exported, val, progress)
    thresholds = choose_thresholds(val, candidates, params, reports / "sweep")
    bundle = exported.with_thresholds(thresholds, out)
    shutil.rmtree(work)
    found = [suppress(boxes, thresholds.iou, thresholds.nms) for boxes in candidates]
    scores = average_precision(val, found, params.classes)
    return {
        "model": bundle.id,
        "ap50": scores.ap50 if scores.classes else None,
        "ap": scores.ap if scores.classes else None,
        "val_frames": len(val),
        **trained.metrics,
        "thresholds": thresholds.model_dump(),
    }
