"""The parts of `params.yaml` that shape the network and its training. The defaults are `cross-d1`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from pipeline.core.settings.base import Settings


class ModelSettings(Settings):
    """The network."""

    backbone: str = Field("tf_efficientnet_b1.ns_jft_in1k", description="An EfficientNet that timm knows.")
    stages: int = Field(6, ge=6, le=7, description="Backbone stages kept. The seventh holds 37% of B1's weights.")
    wide_mbconv: bool = Field(False, description="The paper's extra 3x3 and dilated convolutions in each block.")
    squeeze_excite: bool = Field(True, description="Keep the blocks' gates. `cross-d1` fixes them at their mean.")
    activation: Literal["swish", "mish"] = "swish"
    top_level: int = Field(5, ge=5, le=7, description="The pyramid runs from P3 to this level.")
    width: int = Field(88, ge=8, le=1024, description="Channels in the pyramid and the heads.")
    depth: int = Field(3, ge=1, le=16, description="Stacked pyramid layers.")
    head_depth: int = Field(3, ge=1, le=16)
    cross_links: bool = Field(True, description="Cross-BiFPN; plain BiFPN when off.")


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

    learning_rate: float = Field(3e-3, gt=0, description="Of AdamW.")
    backbone_rate: float = Field(0.25, gt=0, description="The backbone's learning rate, as a share of the rest's.")
    warm_rate: float = Field(0.5, gt=0, description="After a warm start, all rates are multiplied by this.")
    weight_decay: float = Field(0.05, ge=0)
    schedule: Literal["linear", "plateau"] = "linear"
    plateau: Plateau = Plateau()
    frozen_stages: int = Field(3, ge=0, le=7, description="Backbone stages that never train.")
    frozen_depthwise: bool = Field(True, description="Keep the backbone's depthwise kernels: slow to train on a CPU.")
    frozen_steps: int = Field(40, ge=0, description="From ImageNet weights, the whole backbone waits this long.")
    cross_iteration: CrossIteration = CrossIteration()

    class_loss: Literal["ghm", "focal"] = "ghm"
    ghm: Ghm = Ghm()
    class_weight: float = Field(1.0, gt=0)
    box_weight: float = Field(2.0, gt=0)
    validate_every: int = Field(1000, ge=1, description="Steps between the val scores that pick the checkpoint.")


class Preprocessing(Settings):
    """How a frame reaches the network. A bundle records it."""

    size: int = Field(640, ge=64, le=4096, description="A frame whose longer side exceeds this is shrunk to it.")
    tile: int | None = Field(
        None, ge=256, le=4096, multiple_of=32, description="A frame that is still larger is run in tiles of this side."
    )
