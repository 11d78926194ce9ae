"""A small pyramid and heads on a frozen ImageNet backbone. Features are computed once, so a training takes seconds."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from benchmarks.common import CLASSES
from pipeline.core.detections import Detections
from pipeline.core.images import resize
from pipeline.core.settings.training import ModelSettings, TrainSettings
from pipeline.models.assignment import PictureTruth, Targets
from pipeline.models.backbone import Backbone
from pipeline.models.detector import EfficientDet
from pipeline.models.losses import DetectionLoss

WIDTH, HEIGHT = 384, 288
SETTINGS = ModelSettings(width=32, depth=1, head_depth=1)
BATCH, RATE = 8, 0.02
FLOOR, MAX_CANDIDATES = 0.03, 150


@dataclass(eq=False)
class Photo:
    """A picture as the probe sees it. `truth` is in its shrunken pixels."""

    features: list[torch.Tensor]
    truth: Detections


class Features(nn.Module):
    """Stands in for the backbone, and answers with what it computed earlier."""

    def forward(self, _):
        return [torch.cat(level).float() for level in zip(*(photo.features for photo in self.photos), strict=True)]


class Probe:
    def __init__(self):
        self.backbone = Backbone(SETTINGS, pretrained=True).eval().to(memory_format=torch.channels_last)

    @torch.no_grad()
    def look(self, pixels, truth):
        shrink = min(WIDTH / pixels.shape[1], HEIGHT / len(pixels))
        small = resize(pixels, round(pixels.shape[1] * shrink), round(len(pixels) * shrink))
        canvas = np.full((1, HEIGHT, WIDTH, 3), 114, np.float32)
        canvas[0, : len(small), : small.shape[1]] = small
        features = self.backbone(torch.from_numpy(canvas).permute(0, 3, 1, 2))
        return Photo([level.half() for level in features], Detections.of(truth.boxes * shrink, truth.labels))


def train(photos, steps, seed):
    torch.manual_seed(seed)
    model = EfficientDet(SETTINGS, CLASSES, Backbone(SETTINGS, pretrained=False))
    model.backbone = Features()
    model.to(memory_format=torch.channels_last)
    criterion, optimizer = DetectionLoss(TrainSettings()), torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, steps, pct_start=0.15)
    order = torch.cat([torch.randperm(len(photos)) for _ in range(steps * BATCH // len(photos) + 1)])
    for rows in order.split(BATCH)[:steps]:
        batch = [photos[row] for row in rows]
        optimizer.zero_grad()
        sum(criterion(_forward(model, batch), _targets(batch))).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()
        schedule.step()
    return model.eval()


@torch.no_grad()
def candidates(model, photos):
    """Each photo's boxes before NMS."""
    found = []
    for start in range(0, len(photos), BATCH):
        logits, boxes, _ = _forward(model, photos[start : start + BATCH])
        for scores, classes, corners in zip(*logits.sigmoid().max(-1), boxes, strict=True):
            best = scores.topk(min(MAX_CANDIDATES, int((scores >= FLOOR).sum()))).indices
            found.append(Detections.of(corners[best], np.array(CLASSES)[classes[best].numpy()], scores[best]))
    return found


def _forward(model, photos):
    model.backbone.photos = photos
    return model(torch.empty(0, 0, 0, 3))


def _targets(photos):
    truths = [PictureTruth(p.truth.boxes, [CLASSES.index(label) for label in p.truth.labels]) for p in photos]
    return Targets.of(truths, len(CLASSES))
