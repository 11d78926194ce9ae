"""The training loop."""

import copy
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, cast

import torch
from torch.utils.data import DataLoader, Dataset

from pipeline.core.errors import UserError
from pipeline.core.progress import Progress
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.core.settings.training import TrainSettings
from pipeline.models.assignment import Targets
from pipeline.models.networks import Network, build_loss
from pipeline.models.normalisation import use_cross_iteration_norm
from pipeline.training.budget import Budget
from pipeline.training.checkpoint import load_checkpoint, save_checkpoint
from pipeline.training.distillation import Teacher
from pipeline.training.hardware import Team
from pipeline.training.mosaic import Batch, Mosaics

CHECKPOINT_SECONDS = 60
CURVE_STEPS = 10
MAX_GRADIENT_NORM = 10.0
SGD_MOMENTUM = 0.937

Start = Literal["random", "backbone", "warm"]
"""How much of a network is trained already: none of it, its backbone, or all."""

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
    model: Network,
    samples: Sequence[Sample],
    params: Params,
    team: Team,
    *,
    start: Start,
    validate: Callable[[Network], float] | None,
    checkpoint: Path,
    progress: Progress,
    teacher: Teacher | None = None,
    until: float = 1.0,
) -> History:
    """Train `model` in place, resuming from `checkpoint`, and leave it with the weights that `validate` liked best.

    It pauses once the share `until` of the budget is spent. The next call goes on as if it had not.
    """
    settings, device, warm = params.train, team.device, start == "warm"
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    criterion = build_loss(params.model, settings).to(device)
    optimizer = _optimizer(model, settings, start)
    parts: dict[str, Any] = {"model": model, "criterion": criterion, "optimizer": optimizer}
    history = History(Budget(settings, len(samples) / settings.batch / team.size))
    if saved := team.agree(load_checkpoint(checkpoint)):
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        history = History(Budget(settings, **saved["budget"]), **saved["history"])
    budget, first_step = history.budget, history.budget.step

    batches = _batches(Mosaics(samples, params, 0 if warm else settings.gentle_steps * team.size), first_step, team)
    saved_at, frozen = clock(), None
    while budget.spent < until:
        started = clock()
        if settings.cross_iteration.history and budget.step == max(first_step, settings.cross_iteration.burn_in):
            use_cross_iteration_norm(model, settings.cross_iteration.history)
        if frozen != (frozen := _frozen_stages(budget, start, len(model.backbone.stages))):
            model.train().backbone.freeze(frozen, depthwise=settings.frozen_depthwise and start != "random")
            network = team.share(model)
        thawed = settings.frozen_half and start != "random" and not budget.in_first_half
        for group in optimizer.param_groups:
            group["lr"] = budget.rate * group["share"] * (settings.thawed_rate if thawed else 1)

        images, targets = next(batches)
        images, targets = images.to(device), Targets(*(part.to(device) for part in targets))
        with team.mixed_precision():
            predictions = network(images)
        class_loss, box_loss = criterion(predictions, targets)
        every = settings.distil.every
        taught = teacher.loss(images, predictions, targets) if teacher and every and budget.step % every == 0 else 0
        optimizer.zero_grad()
        (class_loss + box_loss + taught).backward()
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
        if team.leads and (budget.spent >= until or clock() - saved_at > CHECKPOINT_SECONDS):
            state = {name: part.state_dict() for name, part in parts.items()}
            state |= {"budget": _fields(budget, "settings"), "history": _fields(history, "budget")}
            save_checkpoint(checkpoint, state)
            saved_at = clock()
        progress(budget.spent, 1)

    if history.best_weights is not None and budget.spent >= 1:
        model.load_state_dict(history.best_weights)
    model.eval()
    return history


def _frozen_stages(budget: Budget, start: Start, stages: int) -> int:
    settings = budget.settings
    if start == "random":
        return 0
    settling = start == "backbone" and budget.step < settings.frozen_steps
    return stages if settling or (settings.frozen_half and budget.in_first_half) else settings.frozen_stages


def _batches(mosaics: Mosaics, first_step: int, team: Team) -> Iterator[Batch]:
    # On a CPU one loader keeps up, in the moments when the step uses a single core.
    workers = min(8 if team.device.type == "cuda" else 1, torch.get_num_threads() - 1)
    indices = itertools.count(first_step * team.size + team.rank, team.size)
    return iter(DataLoader(cast(Dataset[Batch], mosaics), None, sampler=indices, num_workers=workers))


def _optimizer(model: Network, settings: TrainSettings, start: Start) -> torch.optim.Optimizer:
    share = settings.warm_rate if start == "warm" else 1.0
    backbone_rate = 1.0 if start == "random" else settings.backbone_rate
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        own = share * (backbone_rate if name.startswith("backbone.") else 1)
        groups.setdefault((own, settings.weight_decay if parameter.ndim > 1 else 0), []).append(parameter)
    listed = [{"params": group, "share": own, "weight_decay": decay} for (own, decay), group in groups.items()]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(listed, momentum=SGD_MOMENTUM)
    return torch.optim.AdamW(listed, betas=(0.9, 0.99), fused=True)


def _fields(record: object, but: str) -> dict[str, Any]:
    return {key: value for key, value in vars(record).items() if key != but}
