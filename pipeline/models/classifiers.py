"""timm's MobileNetV4, ResNet and Darknet as feature extractors. They keep their own activations."""

from pathlib import Path

import torch
from torch import nn

from pipeline.core.settings.training import ModelSettings
from pipeline.models.depthwise import Depthwise
from pipeline.models.staged import Staged, create_classifier

PROBE = 64


class Classifier(Staged):
    """Gives the last feature of each of the `levels` coarsest strides."""

    def __init__(self, settings: ModelSettings, pretrained: bool | Path, levels: int) -> None:
        source = create_classifier(settings.backbone, pretrained)
        for name, module in list(source.named_modules()):
            if isinstance(module, nn.Conv2d) and module.groups == module.out_channels:
                source.set_submodule(name, Depthwise.like(module))
        if settings.backbone.startswith("mobilenet"):  # its last stage only widens the features for the classifier
            stem, stages = nn.Sequential(source.conv_stem, source.bn1), source.blocks[:-1]
        elif settings.backbone.startswith("resnet"):
            stem = nn.Sequential(source.conv1, source.bn1, source.act1, source.maxpool)
            stages = nn.Sequential(source.layer1, source.layer2, source.layer3, source.layer4)
        else:
            stem, stages = source.stem, source.stages
        kept = (stage[: settings.blocks] if isinstance(stage, nn.Sequential) else stage for stage in stages)
        super().__init__(stem, nn.Sequential(*kept), source.pretrained_cfg["mean"], source.pretrained_cfg["std"])

        self.taps = range(len(self.stages))[-levels:]  # each of these stages halves the picture
        with torch.no_grad():
            self.channels = [feature.shape[1] for feature in self.eval()(torch.zeros(1, 3, PROBE, PROBE))]
        self.train()
