"""The training loop."""

import copy
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import torch
from torch.utils.data import DataLoader, Dataset

from pipeline.core.errors import UserError
from pipeline.core.progress import Progress
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.core.settings.training import TrainSettings
from pipeline.models.assignment import Targets
from pipeline.models.detector import EfficientDet
from pipeline.models.losses import DetectionLoss
from pipeline.models.normalisation import use_cross_iteration_norm
from pipeline.training.budget import Budget
from pipeline.training.checkpoint import load_checkpoint, save_checkpoint
from pipeline.training.hardware import Team
from pipeline.training.mosaic import Batch, Mosaics

CHECKPOINT_SECONDS = 60
CURVE_STEPS = 10
MAX_GRADIENT_NORM = 10.0

clock = time.monotonic
"""What a budget in minutes is counted on."""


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
    team: Team,
    *,
    warm: bool,
    validate: Callable[[EfficientDet], float] | None,
    checkpoint: Path,
    progress: Progress,
) -> History:
    """Train `model` in place, resuming from `checkpoint`, and leave it with the weights that `validate` liked best."""
    settings, device = params.train, team.device
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    criterion = DetectionLoss(settings).to(device)
    optimizer = _optimizer(model, settings, settings.warm_rate if warm else 1.0)
    parts: dict[str, Any] = {"model": model, "criterion": criterion, "optimizer": optimizer}
    history = History(Budget(settings, len(samples) / settings.batch / team.size))
    if saved := team.agree(load_checkpoint(checkpoint)):
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        history = History(Budget(settings, **saved["budget"]), **saved["history"])
    budget, first_step = history.budget, history.budget.step

    batches = _batches(Mosaics(samples, params, 0 if warm else settings.gentle_steps * team.size), first_step, team)
    thaw_step = 0 if warm else settings.frozen_steps
    saved_at = clock()
    while budget.spent < 1:
        started = clock()
        if settings.cross_iteration.history and budget.step == max(first_step, settings.cross_iteration.burn_in):
            use_cross_iteration_norm(model, settings.cross_iteration.history)
        if budget.step in (first_step, thaw_step):
            frozen = params.model.stages if budget.step < thaw_step else settings.frozen_stages
            model.train().backbone.freeze(frozen, depthwise=settings.frozen_depthwise)
            network = team.share(model)
        for group in optimizer.param_groups:
            group["lr"] = budget.rate * group["share"]

        images, targets = next(batches)
        with team.mixed_precision():
            predictions = network(images.to(device))
        class_loss, box_loss = criterion(predictions, [Targets(*(t.to(device) for t in truth)) for truth in targets])
        optimizer.zero_grad()
        (class_loss + box_loss).backward()
        if not torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM).isfinite():
            raise UserError(f"The loss stopped being finite at step {budget.step}. Lower train.learning_rate.")
        optimizer.step()
        budget.record_step(team.agree(clock() - started))

        row = {"step": budget.step, "class_loss": class_loss.item(), "box_loss": box_loss.item()}
        # With no earlier score to beat, the last weights win without being scored.
        due = history.best_weights is not None if budget.spent >= 1 else budget.step % settings.validate_every == 0
        if validate and due:
            started = clock()
            row["val_ap"] = team.agree(validate(model.eval()) if team.leads else 0.0)
            budget.record_validation(team.agree(clock() - started), gained=row["val_ap"] > history.best_score)
            if row["val_ap"] >= history.best_score:
                history.best_score, history.best_weights = row["val_ap"], copy.deepcopy(model.state_dict())
            model.train()
        if budget.step % CURVE_STEPS == 0 or budget.spent >= 1 or "val_ap" in row:
            history.curve.append(row)
        if team.leads and (budget.spent >= 1 or clock() - saved_at > CHECKPOINT_SECONDS):
            state = {name: part.state_dict() for name, part in parts.items()}
            state |= {"budget": _fields(budget, "settings"), "history": _fields(history, "budget")}
            save_checkpoint(checkpoint, state)
            saved_at = clock()
        progress(budget.spent, 1)

    if history.best_weights is not None:
        model.load_state_dict(history.best_weights)
    model.eval()
    return history


def _batches(mosaics: Mosaics, first_step: int, team: Team) -> Iterator[Batch]:
    # On a CPU one loader keeps up, in the moments when the step uses a single core.
    workers = min(8 if team.device.type == "cuda" else 1, torch.get_num_threads() - 1)
    indices = itertools.count(first_step * team.size + team.rank, team.size)
    return iter(DataLoader(cast(Dataset[Batch], mosaics), None, sampler=indices, num_workers=workers))


def _optimizer(model: EfficientDet, settings: TrainSettings, share: float) -> torch.optim.AdamW:
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        own = share * (settings.backbone_rate if name.startswith("backbone.") else 1)
        groups.setdefault((own, settings.weight_decay if parameter.ndim > 1 else 0), []).append(parameter)
    listed = [{"params": group, "share": own, "weight_decay": decay} for (own, decay), group in groups.items()]
    return torch.optim.AdamW(listed, betas=(0.9, 0.99), fused=True)


def _fields(record: object, but: str) -> dict[str, Any]:
    return {key: value for key, value in vars(record).items() if key != but}
