"""The state from which a killed run goes on."""

import io
from pathlib import Path
from typing import Any

import torch

from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """Replace the checkpoint. If that fails, the last one stays."""
    buffer = io.BytesIO()
    torch.save(state, buffer)
    try:
        write_atomically(path, buffer.getvalue())
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Fix that and run again to resume.") from None


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    """The saved state, if any. Only tensors and plain values are read, never code."""
    return torch.load(path, map_location="cpu", weights_only=True) if path.exists() else None
