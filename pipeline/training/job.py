"""One training run, from labelled frames to a weights file and its reports."""

import csv
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from pipeline.core.detections import Detections, Floats
from pipeline.core.drawing import draw_detections, side_by_side
from pipeline.core.errors import UserError
from pipeline.core.files import canonical_json, hash_bytes, hash_file
from pipeline.core.images import encode_jpeg
from pipeline.core.progress import Progress
from pipeline.core.samples import Sample, draw_from
from pipeline.core.settings.params import Params
from pipeline.evaluation.metrics import average_precision
from pipeline.inference.bundle import Lineage
from pipeline.inference.frames import find_candidates
from pipeline.inference.nms import suppress
from pipeline.inference.starter import STARTER_WEIGHTS
from pipeline.models.anchors import choose_anchors
from pipeline.models.networks import Network, build_network
from pipeline.models.weights import load_weights, save_weights, shares_backbone, shares_network
from pipeline.models.yolo import Yolo
from pipeline.training.distillation import Teacher, hash_teacher
from pipeline.training.export import Deployed
from pipeline.training.hardware import join_team
from pipeline.training.loop import History, Start, fit
from pipeline.training.mosaic import Mosaics

log = logging.getLogger(__name__)

VALIDATION_FRAMES = 300
"""Enough to rank checkpoints, and few enough not to eat the budget."""
PICTURED_FRAMES = 4


@dataclass(frozen=True)
class Trained:
    """A finished run."""

    lineage: Lineage
    metrics: dict[str, float]
    checkpoint: Path
    """The caller deletes it, once what follows the training is safe too."""


def train_weights(
    samples: Sequence[Sample],
    params: Params,
    *,
    weights: Path,
    reports: Path,
    checkpoints: Path,
    warm_start: Path | None = None,
    teacher: Path = STARTER_WEIGHTS,
    unlabelled: Sequence[Sample] = (),
    dataset: str | None = None,
    until: float = 1.0,
    progress: Progress = lambda done, total: None,
) -> Trained | None:
    """Fit on the train frames, pick the checkpoint on val, and write `weights` and `reports`.

    `teacher` and the `unlabelled` frames count only where the settings distil. A run that was killed, or paused at the
    share `until` of its budget, resumes if its frames, settings and starting weights are the same. Under `torchrun`,
    every process but the first returns None.
    """
    train = [sample for sample in samples if sample.split == "train"]
    if not any(label in params.classes for sample in train for label in sample.truth.labels):
        raise UserError(f"No train frame has a box of {' or '.join(params.classes)}. Label or import more frames.")
    val = draw_from(samples, "val", VALIDATION_FRAMES)
    if warm_start and not shares_backbone(warm_start, params.model):
        log.warning("The champion has another backbone than %s, so that starts afresh.", params.preset)
        warm_start = None
    start = hash_file(warm_start) if warm_start else None
    distil, known = params.train.distil, {sample.frame for sample in samples}
    taught_by = hash_teacher(teacher, params) if distil.enabled else None
    spare = draw_from((s for s in unlabelled if distil.enabled and s.frame not in known), "train", distil.frames)
    checkpoint = checkpoints / f"{_run_key([*train, *val, *spare], params, [start, taught_by])}.pt"

    with join_team() as team:
        tutor = Teacher(teacher, params, team) if distil.enabled else None
        lessons = [*train, *map(tutor.label, spare)] if tutor else train
        torch.manual_seed(params.train.seed)
        model, trained = _initial_model(train, params, warm_start)
        validate = partial(_validate, val, params) if any(len(sample.truth) for sample in val) else None
        history = fit(
            model,
            lessons,
            params,
            team,
            start=trained,
            validate=validate,
            checkpoint=checkpoint,
            progress=progress,
            teacher=tutor,
            until=until,
        )
    if not team.leads:
        return None

    budget = history.budget
    rate = budget.step * params.train.batch * team.size / budget.seconds
    metrics = {"frames": len(train), "steps": budget.step, "seconds": budget.seconds, "images_per_second": rate}
    if tutor:
        metrics["model_labelled_frames"] = len(spare)
    save_weights(model, weights)
    _write_reports(reports, metrics, history, model, (val or train)[:PICTURED_FRAMES], params)
    lineage = Lineage(
        preset=params.preset,
        weights=hash_file(weights),
        steps=budget.step,
        horizon=budget.horizon or 2 * budget.step,
        dataset=dataset,
        warm_start=start,
        teacher=taught_by,
    )
    return Trained(lineage, metrics, checkpoint)


def _initial_model(train: Sequence[Sample], params: Params, warm_start: Path | None) -> tuple[Network, Start]:
    typical, _ = Mosaics(train, params)[0]
    if warm_start:
        model = build_network(params.model, params.classes)
        load_weights(model, warm_start, typical)
        if shares_network(warm_start, params.model):
            return model, "warm"  # it keeps its anchors, since its boxes are relative to them
    else:
        model = build_network(params.model, params.classes, params.train.backbone_weights or True, typical)
    if isinstance(model, Yolo):
        anchors = choose_anchors(_box_sizes(train, params), len(model.sizes), params.train.anchors)
        model.sizes.copy_(torch.from_numpy(anchors))
    return model, "backbone" if warm_start or params.model.has_imagenet_weights else "random"


def _box_sizes(train: Sequence[Sample], params: Params) -> Floats:
    """(N, 2), as the network sees them."""
    sizes = []
    for sample in train:
        boxes = sample.truth.boxes[np.isin(sample.truth.labels, params.classes)]
        shrink = min(1.0, params.preprocessing.size / max(sample.width, sample.height))
        sizes.append((boxes[:, 2:] - boxes[:, :2]) * shrink)
    return np.concatenate(sizes)


def _run_key(samples: Sequence[Sample], params: Params, weights: list[str | None]) -> str:
    labels = [hash_bytes(canonical_json([s.frame, s.split, s.covers, s.truth.to_rows()])) for s in samples]
    recipe = params.model_dump(mode="json", include={"classes", "model", "train", "preprocessing"})
    return hash_bytes(canonical_json([labels, recipe, weights]))


def _predict(model: Network, sample: Sample, params: Params) -> Detections:
    return suppress(find_candidates(Deployed(model).run, sample.pixels(), params.classes, params.preprocessing), 0.5)


def _validate(val: Sequence[Sample], params: Params, model: Network) -> float:
    return average_precision(val, [_predict(model, sample, params) for sample in val], params.classes).ap


def _write_reports(
    folder: Path,
    metrics: dict[str, float],
    history: History,
    model: Network,
    shown: Sequence[Sample],
    params: Params,
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=1) + "\n")
    with (folder / "curve.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["step", "class_loss", "box_loss", "val_ap"])
        writer.writeheader()
        writer.writerows(history.curve)
    found = [_predict(model, sample, params) for sample in shown]
    drawn = [draw_detections(s.pixels(), boxes[boxes.scores >= 0.3]) for s, boxes in zip(shown, found, strict=True)]
    (folder / "predictions.jpg").write_bytes(encode_jpeg(side_by_side(drawn)))
