"""From settings to a network and its loss. One loop, one export and one gate serve whatever is built here."""

from pathlib import Path

from torch import Tensor, nn

from pipeline.core.settings.training import ModelSettings, TrainSettings
from pipeline.models.backbone import Backbone
from pipeline.models.classifiers import Classifier
from pipeline.models.darknet import CspDarknet, Darknet
from pipeline.models.detector import EfficientDet
from pipeline.models.layers import channels_first
from pipeline.models.losses import DetectionLoss
from pipeline.models.staged import Staged
from pipeline.models.yolo import Yolo
from pipeline.models.yolo_loss import YoloLoss

Network = EfficientDet | Yolo


def build_network(
    settings: ModelSettings, classes: tuple[str, ...], pretrained: bool | Path = False, typical: Tensor | None = None
) -> Network:
    """`pretrained` downloads the backbone's ImageNet weights, if it has any, or names a file that holds them.

    To use an EfficientNet's without squeeze-excite, give a `typical` batch of pictures too.
    """
    levels = 4 if settings.has_anchors and settings.yolo.fine_level else 3
    backbone: Staged
    if not settings.has_imagenet_weights:
        backbone = (Darknet if settings.backbone == "darknet" else CspDarknet)(settings, levels)
    elif "efficientnet" in settings.backbone:
        backbone = Backbone(settings, pretrained, None if typical is None else channels_first(typical), levels)
    else:
        backbone = Classifier(settings, pretrained, levels)
    return (Yolo if settings.has_anchors else EfficientDet)(settings, classes, backbone)


def build_loss(model: ModelSettings, settings: TrainSettings) -> nn.Module:
    """Maps a network's predictions and their `Targets` to the weighted class and box losses."""
    return YoloLoss(settings, neighbours=model.neck == "yolov5") if model.has_anchors else DetectionLoss(settings)
