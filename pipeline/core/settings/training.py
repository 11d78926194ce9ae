"""The parts of `params.yaml` that shape the network and its training."""

from typing import Literal

from pydantic import Field

from pipeline.core.settings.base import Settings


class ModelSettings(Settings):
    """The network. The defaults are `cross-d1`."""

    preset: Literal["cross-d1"] = "cross-d1"
    backbone: str = Field("tf_efficientnet_b1.ns_jft_in1k", description="An EfficientNet that timm knows.")
    stages: int = Field(6, ge=6, le=7, description="Backbone stages kept. The seventh holds 37% of B1's weights.")
    top_level: int = Field(5, ge=5, le=7, description="The pyramid runs from P3 to this level.")
    width: int = Field(88, ge=8, description="Channels in the pyramid and the heads.")
    depth: int = Field(3, ge=1, description="Stacked pyramid layers.")
    head_depth: int = Field(3, ge=1)
    cross_links: bool = Field(True, description="Cross-BiFPN; plain BiFPN when off.")


class Ghm(Settings):
    """GHM-C. As published it is `exponent: 1` with `normalise: bins`."""

    bins: int = Field(30, ge=1)
    momentum: float = Field(0.75, ge=0, lt=1)
    exponent: float = Field(0.5, ge=0, le=1, description="A term's weight is its bin's count to minus this power.")
    normalise: Literal["positives", "bins"] = "positives"


class TrainSettings(Settings):
    """The recipe."""

    steps: int = Field(2000, ge=1, description="The budget, unless `minutes` is set.")
    minutes: float | None = Field(None, gt=0, description="A budget in time. The bundle records the steps taken.")
    horizon: int | None = Field(None, ge=1, description="Where the learning rate reaches 0; by default `steps`.")
    seed: int = Field(0, ge=0)
    batch: int = Field(8, ge=2)
    crop: int = Field(256, ge=64, multiple_of=32, description="The side of a training picture, in pixels.")
    mosaic: bool = Field(True, description="Piece each picture together from several frames.")
    degrade: float = Field(0.25, ge=0, le=1, description="The share of crops made grey, dim, foggy or blurred.")
    learning_rate: float = Field(3e-3, gt=0)
    backbone_rate: float = Field(0.3, gt=0, description="The backbone's learning rate, as a share of the rest's.")
    weight_decay: float = Field(0.05, ge=0)
    frozen_stages: int = Field(3, ge=0, le=7, description="Backbone stages that never train.")
    frozen_steps: int = Field(60, ge=0, description="From ImageNet weights, the whole backbone waits this long.")
    ghm: Ghm = Ghm()
    soft: bool = True
    box_weight: float = Field(2.0, gt=0)
    validate_every: int = Field(1000, ge=1, description="Steps between the val scores that pick the checkpoint.")


class Preprocessing(Settings):
    """How a frame reaches the network. A bundle records it."""

    size: int = Field(640, ge=64, le=4096, description="A frame whose longer side exceeds this is shrunk to it.")
