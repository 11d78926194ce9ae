"""The parts of `params.yaml` that shape the network and its training."""

from pydantic import Field

from pipeline.core.settings.base import Settings


class ModelSettings(Settings):
    """The network."""


class TrainSettings(Settings):
    """The recipe."""


class Preprocessing(Settings):
    """How a frame reaches the network. A bundle records it."""

    size: int = Field(640, ge=64, le=4096, description="A frame whose longer side exceeds this is shrunk to it.")
