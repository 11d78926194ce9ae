"""The parts of `params.yaml` that shape the network and its training. The defaults are `cross-d1`."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from pipeline.core.settings.base import Settings

AnchorRule = Literal["coco", "euclidean", "iou", "median", "diou"]

OWN_BACKBONES = ("darknet", "csp-darknet")
TIMM_BACKBONES = re.compile(r"(tf_)?efficientnet_b\d|mobilenetv4_conv_(small|medium|large)|resnet\d+|darknet53")


class YoloSettings(Settings):
    """The papers' changes to YOLOv3 and YOLOv5. The defaults are the plain networks."""

    stem: Literal["focus", "6x6"] = Field("focus", description="Of `csp-darknet`.")
    upsampling: Literal["nearest", "bilinear"] = "nearest"
    cbam: Literal["none", "neck", "backbone"] = Field("none", description="After YOLOv5's outputs, or before SPPF.")
    self_attention: bool = Field(False, description="Non-local and channel attention on each backbone output.")
    separable: bool = Field(False, description="Depthwise-separable: YOLOv3's blocks, or YOLOv5's strided layers.")
    fine_level: bool = Field(False, description="A fourth scale, at stride 4.")
    far_fusion: bool = Field(False, description="In YOLOv3's neck, a level also joins the one two above.")
    shuffle_ghost: bool = Field(False, description="ShuffleNetV2 units with Ghost modules in `csp-darknet`.")
    ac_fpn: bool = Field(False, description="AC-FPN's context and attention modules on the top level.")


class ModelSettings(Settings):
    """The network."""

    backbone: str = Field("tf_efficientnet_b1.ns_jft_in1k", description="One of ours, or of timm's.")
    blocks: int | None = Field(None, ge=1, description="Blocks kept in each stage of a MobileNetV4 or a ResNet.")
    neck: Literal["bifpn", "light", "yolov3", "yolov5"] = Field("bifpn", description="It decides the head too.")
    stages: int = Field(6, ge=6, le=7, description="Backbone stages kept. The seventh holds 37% of B1's weights.")
    wide_mbconv: bool = Field(False, description="The paper's extra 3x3 and dilated convolutions in each block.")
    squeeze_excite: bool = Field(True, description="Keep the blocks' gates. `cross-d1` fixes them at their mean.")
    activation: Literal["swish", "mish", "relu", "leaky", "hardswish"] = "swish"
    top_level: int = Field(5, ge=5, le=7, description="The pyramid runs from P3 to this level.")
    width: int = Field(88, ge=8, le=1024, description="Channels in the pyramid and heads; a YOLO's at stride 2.")
    depth: int = Field(3, ge=1, le=16, description="Stacked pyramid layers; YOLOv5's bottlenecks in a block.")
    head_depth: int = Field(3, ge=1, le=16)
    cross_links: bool = Field(True, description="Cross-BiFPN; plain BiFPN when off.")
    yolo: YoloSettings = YoloSettings()

    @property
    def has_anchors(self) -> bool:
        """Whether it is a YOLO."""
        return self.neck in ("yolov3", "yolov5")

    @property
    def has_imagenet_weights(self) -> bool:
        """Whether timm publishes weights for the backbone."""
        return self.backbone not in OWN_BACKBONES

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.has_imagenet_weights and not TIMM_BACKBONES.fullmatch(self.backbone.partition(".")[0]):
            theirs = "timm's EfficientNet B0-B7, mobilenetv4_conv, resnet or darknet53"
            raise ValueError(f"`backbone` must be darknet, csp-darknet, or {theirs}")
        yolo, csp = self.yolo, self.backbone == "csp-darknet"
        needs = {
            "`yolo` needs `neck: yolov3` or `yolov5`": self.has_anchors or yolo == YoloSettings(),
            "`yolo.cbam: neck` needs `neck: yolov5`": yolo.cbam != "neck" or self.neck == "yolov5",
            "`yolo.far_fusion` needs `neck: yolov3`": not yolo.far_fusion or self.neck == "yolov3",
            "`yolo.cbam: backbone` needs `backbone: csp-darknet`": yolo.cbam != "backbone" or csp,
            "`yolo.shuffle_ghost` needs `backbone: csp-darknet`": not yolo.shuffle_ghost or csp,
            "this backbone needs a `width` that 8 divides": self.has_imagenet_weights or self.width % 8 == 0,
        }
        if unmet := [need for need, met in needs.items() if not met]:
            raise ValueError(unmet[0])
        return self


class Ghm(Settings):
    """GHM-C. As published it is `exponent: 1` with `normalise: bins`."""

    bins: int = Field(30, ge=1)
    momentum: float = Field(0.75, ge=0, lt=1)
    exponent: float = Field(0.5, ge=0, le=1, description="A term's weight is its bin's count to minus this power.")
    normalise: Literal["positives", "bins"] = "positives"


class CrossIteration(Settings):
    """Cross-Iteration Batch Norm."""

    history: int = Field(0, ge=0, le=8, description="Earlier batches averaged in; 0 is plain batch norm.")
    burn_in: int = Field(50, ge=0, description="Steps of plain batch norm first.")


class Plateau(Settings):
    """The paper's schedule: a high first rate, then `learning_rate`, cut whenever val stops improving."""

    first_rate: float = Field(0.1, gt=0)
    first_epochs: float = Field(3, ge=0)
    patience_epochs: float = Field(50, gt=0)
    factor: float = Field(0.3, gt=0, lt=1)


class Distillation(Settings):
    """Learning from a teacher: the flagship."""

    enabled: bool = False
    every: int | None = Field(4, ge=1, description="Steps between the batches that the teacher scores too.")
    weight: float = Field(0.5, gt=0, description="Of the loss against the teacher's scores and boxes.")
    frames: int = Field(2000, ge=0, le=100_000, description="The most unlabelled frames that the teacher labels.")
    sure: float = Field(0.5, gt=0, lt=1, description="From this score, a teacher's box is a label.")
    doubtful: float = Field(0.1, gt=0, lt=1, description="From this score up to `sure`, its region is ignored.")


class TrainSettings(Settings):
    """The recipe. Of the budgets, `minutes` outranks `epochs`, and `epochs` outranks `steps`."""

    steps: int = Field(2000, ge=1)
    epochs: float | None = Field(None, gt=0, description="An epoch is as many pictures as there are train frames.")
    minutes: float | None = Field(None, gt=0, description="The bundle records the steps that these bought.")
    horizon: int | None = Field(None, ge=1, description="The step where the rate reaches 0; by default the last.")
    seed: int = Field(0, ge=0)
    warm_start: bool = Field(True, description="In a workspace, start from the newest champion, not from ImageNet.")
    backbone_weights: Path | None = Field(None, description="A local copy of the backbone's ImageNet safetensors.")

    batch: int = Field(8, ge=2, le=1024, description="Pictures per step and process.")
    crop: int = Field(256, ge=64, le=2048, multiple_of=32, description="The side of a picture, in pixels.")
    mosaic: bool = Field(True, description="Piece each picture together from several frames.")
    degrade: float = Field(0.25, ge=0, le=1, description="The share of day crops made grey, dim, foggy or soft.")
    turn_away: float = Field(0.15, ge=0, le=1, description="The share of bare heads painted as seen from behind.")
    gentle_steps: int = Field(1500, ge=0, description="From ImageNet weights, augmentation ramps up over these.")

    learning_rate: float = Field(3e-3, gt=0)
    backbone_rate: float = Field(0.25, gt=0, description="The backbone's learning rate, as a share of the rest's.")
    warm_rate: float = Field(0.5, gt=0, description="After a warm start, all rates are multiplied by this.")
    optimizer: Literal["adamw", "sgd"] = Field("adamw", description="SGD has a momentum of 0.937.")
    weight_decay: float = Field(0.05, ge=0)
    schedule: Literal["linear", "plateau"] = "linear"
    plateau: Plateau = Plateau()
    frozen_stages: int = Field(3, ge=0, le=7, description="Backbone stages that never train.")
    frozen_depthwise: bool = Field(True, description="Keep the backbone's depthwise kernels: slow to train on a CPU.")
    frozen_steps: int = Field(40, ge=0, description="From ImageNet weights, the whole backbone waits this long.")
    frozen_half: bool = Field(False, description="A backbone that has weights waits for half of the run.")
    thawed_rate: float = Field(1.0, gt=0, description="After that half, all rates are multiplied by this.")
    distil: Distillation = Distillation()
    cross_iteration: CrossIteration = CrossIteration()

    class_loss: Literal["ghm", "focal"] = "ghm"
    ghm: Ghm = Ghm()
    class_weight: float = Field(1.0, gt=0)
    empty_weight: float = Field(1.0, gt=0, description="Of a YOLO's objectness where there is no object.")
    anchors: AnchorRule = Field("coco", description="A new YOLO's: the published ones, or k-means by this rule.")
    box_loss: Literal["giou", "ciou", "crd", "mse"] = "giou"
    favour_small: bool = Field(False, description="A box's loss counts 2 less its share of the picture.")
    box_weight: float = Field(2.0, gt=0)
    validate_every: int = Field(1000, ge=1, description="Steps between the val scores that pick the checkpoint.")


class Preprocessing(Settings):
    """How a frame reaches the network. A bundle records it."""

    size: int = Field(640, ge=64, le=4096, description="A frame whose longer side exceeds this is shrunk to it.")
    tile: int | None = Field(
        None, ge=256, le=4096, multiple_of=32, description="A frame that is still larger is run in tiles of this side."
    )
