"""Training weights as safetensors, which hold no pickle, and warm starts from them."""

import re
from pathlib import Path
from typing import Literal

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.settings.base import Settings
from pipeline.core.settings.training import ModelSettings
from pipeline.models.backbone import Backbone
from pipeline.models.layers import channels_first
from pipeline.models.networks import Network, build_network

CLASS_ROWS = re.compile(r"class_head\.(output|\d)\.(weight|bias)")
"""Tensors that hold the same number of rows for each class."""


class About(Settings):
    """What a weights file says of itself."""

    format: Literal[1] = 1
    classes: tuple[str, ...]
    model: ModelSettings


def save_weights(model: Network, path: Path) -> None:
    """Kernels are stored in half precision, which halves the file; batch-norm statistics would not survive that."""
    tensors = {
        name: (tensor.half() if tensor.ndim == 4 else tensor).cpu().contiguous()
        for name, tensor in model.state_dict().items()
    }
    # One key only: safetensors writes several in random order, and the file's hash must repeat.
    about = About(classes=model.classes, model=model.settings).model_dump_json()
    write_atomically(path, safetensors.torch.save(tensors, {"helmetloop": about}))


def read_about(path: Path) -> About:
    """The classes and the network that a weights file was made with."""
    try:
        with safe_open(path, "pt") as file:
            return About.model_validate_json(file.metadata()["helmetloop"])
    except (OSError, SafetensorError, KeyError, TypeError, ValueError):
        raise UserError(f"{path} is not a weights.safetensors that this helmetloop can read.") from None


def shares_backbone(path: Path, settings: ModelSettings) -> bool:
    """Whether a weights file can start off a network with these settings."""
    return _body(_as_loaded(path, settings)) == _body(settings)


def shares_network(path: Path, settings: ModelSettings) -> bool:
    """Whether it leaves no part of that network untrained, but for a new class."""
    return _as_loaded(path, settings) == settings


def _as_loaded(path: Path, settings: ModelSettings) -> ModelSettings:
    stored = read_about(path).model
    return stored.model_copy(update={"squeeze_excite": stored.squeeze_excite and settings.squeeze_excite})


def _body(settings: ModelSettings) -> list[object]:
    if settings.has_imagenet_weights:
        return [settings.backbone, settings.stages, settings.blocks, settings.wide_mbconv, settings.squeeze_excite]
    blocks = settings.yolo.model_dump(include={"stem", "separable", "shuffle_ghost"})
    return [settings.backbone, settings.width, settings.depth, blocks]


def open_model(path: Path) -> Network:
    """The network that a weights file holds."""
    about = read_about(path)
    model = build_network(about.model, about.classes)
    model.load_state_dict(safetensors.torch.load_file(path))
    return model


def load_weights(model: Network, path: Path, typical: Tensor | None = None) -> None:
    """Copy every tensor that fits. Classes go by name, so a new class gets a fresh row and the rest keep theirs.

    Squeeze-excite gates that `model` lacks are fixed at their mean on the `typical` pictures.
    """
    source = open_model(path)
    if source.settings.squeeze_excite and not model.settings.squeeze_excite and isinstance(source.backbone, Backbone):
        assert typical is not None
        source.backbone.fold_gates(channels_first(typical))
    classes, stored = source.classes, source.state_dict()
    for name, tensor in model.state_dict().items():
        if name not in stored:
            continue
        if CLASS_ROWS.fullmatch(name) and stored[name].shape[1:] == tensor.shape[1:]:
            known = dict(zip(classes, stored[name].chunk(len(classes)), strict=True))
            for label, rows in zip(model.classes, tensor.chunk(len(model.classes)), strict=True):
                if label in known and known[label].shape == rows.shape:
                    rows.copy_(known[label])
        elif stored[name].shape == tensor.shape:
            tensor.copy_(stored[name])
