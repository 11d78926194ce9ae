"""The training loop."""

import copy
import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import torch
from torch.utils.data import DataLoader, Dataset

from pipeline.core.errors import UserError
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.core.settings.training import TrainSettings
from pipeline.models.assignment import Targets
from pipeline.models.detector import EfficientDet
from pipeline.models.losses import DetectionLoss
from pipeline.training.budget import Budget
from pipeline.training.checkpoint import load_checkpoint, save_checkpoint
from pipeline.training.hardware import choose_device, keep_freed_memory, mixed_precision
from pipeline.training.mosaic import Batch, Mosaics

CHECKPOINT_SECONDS = 60
CURVE_STEPS = 10


@dataclass
class History:
    """What a run leaves besides its weights."""

    budget: Budget
    curve: list[dict[str, float]] = field(default_factory=list)
    best_score: float = -1.0
    best_weights: dict[str, Any] | None = None


def fit(
    model: EfficientDet,
    samples: Sequence[Sample],
    params: Params,
    *,
    warm: bool,
    validate: Callable[[EfficientDet], float] | None,
    checkpoint: Path,
    progress: Callable[[float, float], None],
) -> History:
    """Train `model` in place, resuming from `checkpoint`, and leave it with the weights that `validate` liked best."""
    settings, device = params.train, choose_device()
    keep_freed_memory()
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    criterion = DetectionLoss(settings).to(device)
    optimizer = _optimizer(model, settings)
    parts: dict[str, Any] = {"model": model, "criterion": criterion, "optimizer": optimizer}
    history = History(Budget(settings))
    if saved := load_checkpoint(checkpoint):
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        history = History(Budget(settings, **saved["budget"]), **saved["history"])
    budget = history.budget

    # On a CPU the step needs every core, so a loader process would only take turns with it.
    mosaics = cast(Dataset[Batch], Mosaics(samples, params))
    workers = min(8, torch.get_num_threads()) if device.type == "cuda" else 0
    batches = iter(DataLoader(mosaics, None, sampler=itertools.count(budget.step), num_workers=workers))
    saved_at = time.monotonic()
    while budget.spent < 1:
        started = time.monotonic()
        waiting = not warm and budget.step < settings.frozen_steps
        model.train().backbone.freeze(params.model.stages if waiting else settings.frozen_stages)
        for group in optimizer.param_groups:
            group["lr"] = group["full_rate"] * budget.rate

        images, targets = next(batches)
        with mixed_precision(device):
            predictions = model(images.to(device))
        class_loss, box_loss = criterion(predictions, [Targets(*(t.to(device) for t in truth)) for truth in targets])
        optimizer.zero_grad()
        (class_loss + box_loss).backward()
        if not torch.nn.utils.clip_grad_norm_(model.parameters(), 10.0).isfinite():
            raise UserError(f"The loss stopped being finite at step {budget.step}. Lower train.learning_rate.")
        optimizer.step()
        budget.record_step(time.monotonic() - started)

        row = {"step": budget.step, "class_loss": class_loss.item(), "box_loss": box_loss.item()}
        # With no earlier score to beat, the last weights win without being scored.
        due = history.best_weights is not None if budget.spent >= 1 else budget.step % settings.validate_every == 0
        if validate and due:
            started = time.monotonic()
            row["val_ap"] = validate(model.eval())
            if row["val_ap"] >= history.best_score:
                history.best_score, history.best_weights = row["val_ap"], copy.deepcopy(model.state_dict())
            budget.seconds += time.monotonic() - started
        if budget.step % CURVE_STEPS == 0 or budget.spent >= 1 or "val_ap" in row:
            history.curve.append(row)
        if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            state = {name: part.state_dict() for name, part in parts.items()}
            state |= {"budget": _without(budget, "settings"), "history": _without(history, "budget")}
            save_checkpoint(checkpoint, state)
            saved_at = time.monotonic()
        progress(budget.spent, 1)

    if history.best_weights is not None:
        model.load_state_dict(history.best_weights)
    model.cpu().eval()
    return history


def _optimizer(model: EfficientDet, settings: TrainSettings) -> torch.optim.AdamW:
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        rate = settings.learning_rate * (settings.backbone_rate if name.startswith("backbone.") else 1)
        groups.setdefault((rate, settings.weight_decay if parameter.ndim > 1 else 0), []).append(parameter)
    listed = [{"params": group, "full_rate": rate, "weight_decay": decay} for (rate, decay), group in groups.items()]
    return torch.optim.AdamW(listed, betas=(0.9, 0.99))


def _without(record: object, name: str) -> dict[str, Any]:
    return {key: value for key, value in vars(record).items() if key != name}
