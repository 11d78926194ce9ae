"""Learning from a stronger network: its boxes on frames that nobody labelled, and its scores on train pictures."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from pipeline.core.detections import UNSURE
from pipeline.core.errors import UserError
from pipeline.core.files import hash_file
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.inference.frames import find_candidates
from pipeline.inference.nms import suppress
from pipeline.models.assignment import Targets
from pipeline.models.detector import Predictions
from pipeline.models.weights import open_model, read_about
from pipeline.training.export import Deployed
from pipeline.training.hardware import Team

AGREEMENT = 0.5
"""The teacher is followed only where its box has this IoU with a true one of the class that it names."""


def hash_teacher(weights: Path, params: Params) -> str:
    """The hash of a weights file, if it can teach a network with these settings."""
    about = read_about(weights)
    if about.model.has_anchors or set(about.classes).isdisjoint(params.classes):
        raise UserError(f"{weights} cannot teach. Give the weights of a cross-d1 model with some of these classes.")
    return hash_file(weights)


class Teacher:
    """A trained network without anchors. Classes go by name; it teaches those that it shares with the student."""

    def __init__(self, weights: Path, params: Params, team: Team) -> None:
        self._model, self._params, self._team = open_model(weights), params, team
        self._classes = tuple(name for name in params.classes if name in self._model.classes)
        self._model.to(team.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._model.backbone.freeze(len(self._model.backbone.stages))
        self._run = Deployed(self._model).run
        self._model.backbone.train()  # only then does it use its folded copies; being frozen, it learns nothing

    def label(self, frame: Sample) -> Sample:
        """An unlabelled train frame, model-labelled. A doubtful box becomes `unsure`, which teaches nothing."""
        settings, preprocessing = self._params.train.distil, self._params.preprocessing
        run, classes = self._run, self._model.classes
        with self._team.mixed_precision():
            found = suppress(find_candidates(run, frame.pixels(), classes, preprocessing, settings.doubtful), 0.5)
        sure = (found.scores >= settings.sure) & np.isin(found.labels, self._classes)
        truth = replace(found, labels=np.where(sure, found.labels, UNSURE))
        return replace(frame, truth=truth, covers=self._classes, model_labelled=True)

    def loss(self, images: Tensor, student: Predictions, targets: Targets) -> Tensor:
        """How far the student's scores and boxes are from the teacher's, on the same pictures.

        Each location counts by the teacher's score, and only where the labels bear it out. So a teacher that is new
        to a plant passes on neither its misses nor its false alarms.
        """
        settings, names = self._params.train.distil, self._params.classes
        shared = [names.index(name) for name in self._classes]
        with torch.no_grad(), self._team.mixed_precision():
            taught = self._model(images)
        places = min(len(taught.anchors), len(student.anchors))  # both start at P3, and either may go higher
        scores = taught.scores[:, :places, [self._model.classes.index(name) for name in self._classes]]
        boxes, (best, named) = taught.boxes[:, :places], scores.max(-1)
        named = named.new_tensor(shared)[named]
        right = (box_iou(targets.boxes, boxes) > AGREEMENT) & (targets.classes[..., None] == named[:, None])
        followed = right.any(1) & (best >= settings.doubtful)
        logits = student.logits[:, :places, shared][followed]
        naming = functional.binary_cross_entropy_with_logits(logits, scores[followed], reduction="none").sum(-1)
        placing = generalized_box_iou_loss(student.boxes[:, :places][followed], boxes[followed])
        weights = best[followed]
        loss: Tensor = settings.weight * ((naming + placing) * weights).sum() / weights.sum().clamp(min=1)
        return loss
