"""Training weights as safetensors, which hold no pickle, and warm starts from them."""

import json
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError, safe_open

from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.models.detector import EfficientDet

CLASS_ROWS = ("class_head.output.weight", "class_head.output.bias")


def save_weights(model: EfficientDet, path: Path) -> None:
    """Kernels are stored in half precision, which halves the file; batch-norm statistics would not survive that."""
    tensors = {
        name: (tensor.half() if tensor.ndim == 4 else tensor).cpu().contiguous()
        for name, tensor in model.state_dict().items()
    }
    # One key only: safetensors writes several in random order, and the file's hash must repeat.
    about = json.dumps({"format": 1, "classes": model.classes, "model": model.settings.model_dump()})
    write_atomically(path, safetensors.torch.save(tensors, {"helmetloop": about}))


def read_about(path: Path) -> dict[str, object]:
    """The `classes` and `model` settings that a weights file was made with."""
    try:
        with safe_open(path, "pt") as file:
            return dict(json.loads(file.metadata()["helmetloop"]))
    except (OSError, SafetensorError, KeyError, TypeError):
        raise UserError(f"{path} is not a weights.safetensors that helmetloop wrote.") from None


def load_weights(model: EfficientDet, path: Path) -> None:
    """Copy every tensor that fits. Classes go by name, so a new class gets a fresh row and the rest keep theirs."""
    classes = read_about(path)["classes"]
    assert isinstance(classes, list)
    stored, state = safetensors.torch.load_file(path), model.state_dict()
    for name, tensor in state.items():
        if name not in stored:
            continue
        if name in CLASS_ROWS and stored[name].shape[1:] == tensor.shape[1:]:
            for row, label in enumerate(model.classes):
                if label in classes:
                    tensor[row] = stored[name][classes.index(label)]
        elif stored[name].shape == tensor.shape:
            tensor.copy_(stored[name])
