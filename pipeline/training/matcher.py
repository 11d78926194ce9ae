"""Training the matcher on groups of tracks, choosing its limits and exporting it."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.core.errors import UserError
from pipeline.core.images import Pixels, resize
from pipeline.inference.matcher import CLIP_LENGTH, CROP_HEIGHT, CROP_WIDTH, LIMITS_KEY, Limits
from pipeline.inference.starter import STARTER_WEIGHTS
from pipeline.models.matcher import Embedder, MatcherNetwork, Stripes
from pipeline.models.weights import open_model
from pipeline.training.conditions import vary_light
from pipeline.training.export import OPSET
from pipeline.training.groups import Group

STEPS = 600
GROUPS_PER_STEP = 16
LOOKS = 3
"""Each track is shown as this many other cameras might see it."""
SHARPNESS, BOUNDARY = 10.0, 0.5
RUN = 5
"""Groups are held out in runs, since one window shows the same people as the next."""
MIN_PAIRS = 100
STRANGERS_MATCHED, STRANGERS_ALIKE = 0.001, 0.01

Progress = Callable[[float, float], None]


@dataclass(frozen=True)
class TrainedMatcher:
    """The ONNX file, and how it did on the held-out groups."""

    network: bytes
    limits: Limits
    pairs: int
    """Of different people, which the limits rest on."""
    found_again: float
    """The share of pictures that match an earlier clip of their own track. Another view is harder."""


def train_matcher(groups: Sequence[Group], seed: int = 0, progress: Progress = lambda *_: None) -> TrainedMatcher:
    """Fit on two thirds of the groups, and choose the limits on the rest."""
    fitting, held_out = split_groups(groups)
    torch.manual_seed(seed)
    random, stripes, features = np.random.default_rng(seed), Stripes(open_model(STARTER_WEIGHTS).backbone), []
    for done, group in enumerate(fitting, 1):
        features.append([_features(stripes, crops, random) for crops in group])
        progress(done, len(fitting))
    return export_matcher(MatcherNetwork(stripes, _fit(features, random)), held_out)


def split_groups(groups: Sequence[Group]) -> tuple[list[Group], list[Group]]:
    """Those to fit on and those to hold out. Raises `UserError` if they are too few to set safe limits."""
    fitting = [group for index, group in enumerate(groups) if index // RUN % 3 != 2]
    held_out = [group for index, group in enumerate(groups) if index // RUN % 3 == 2]
    if _pairs(held_out) < MIN_PAIRS:
        raise UserError(
            f"Too few workers are seen together: safe limits take {MIN_PAIRS} held-out pairs, and there are "
            f"{_pairs(held_out)}. Give more recordings, such as 10 minutes with three or more workers in view."
        )
    return fitting, held_out


@torch.no_grad()
def export_matcher(network: MatcherNetwork, held_out: Sequence[Group]) -> TrainedMatcher:
    """Set the limits so high that people who are known to differ almost never reach them, and write the ONNX file."""
    same, different = [], []
    for group in held_out:
        videos = network(torch.from_numpy(np.stack([crops[:CLIP_LENGTH] for crops in group])))[1]
        for person, crops in enumerate(group):
            similarity = (network(torch.from_numpy(crops[CLIP_LENGTH::3, None]))[0] @ videos.T).numpy()
            same += similarity[:, person].tolist()
            different += np.delete(similarity, person, axis=1).ravel().tolist()
    match, lookalike = np.quantile(different, [1 - STRANGERS_MATCHED, 1 - STRANGERS_ALIKE], method="higher")
    # People who look exactly alike score the limit itself, give or take the runtime's rounding.
    limits = Limits(match=round(match + 0.001, 4), lookalike=round(lookalike - 0.001, 4))
    found_again = float(np.mean(np.array(same) >= limits.match))
    return TrainedMatcher(_to_onnx(network, limits), limits, _pairs(held_out), found_again)


def _pairs(groups: Sequence[Group]) -> int:
    return sum(len(group) * (len(group) - 1) // 2 for group in groups)


@torch.no_grad()
def _features(stripes: Stripes, crops: Pixels, random: np.random.Generator) -> Tensor:
    """(LOOKS, CLIP_LENGTH, features). The CNN is frozen, so it runs once and not at every step."""
    starts = np.linspace(0, len(crops) - CLIP_LENGTH, LOOKS).astype(int)
    looks = np.concatenate([_from_elsewhere(crops[start : start + CLIP_LENGTH], random) for start in starts])
    features: Tensor = stripes(torch.from_numpy(looks))
    return features.view(LOOKS, CLIP_LENGTH, -1)


def _from_elsewhere(clip: Pixels, random: np.random.Generator) -> Pixels:
    """A track never leaves its camera, so another one's light, distance and side are made up."""
    shrink, side = random.uniform(0.5, 1), random.choice([-1, 1])
    small = [resize(crop[:, ::side], round(CROP_WIDTH * shrink), round(CROP_HEIGHT * shrink)) for crop in clip]
    strip = np.concatenate([resize(crop, CROP_WIDTH, CROP_HEIGHT) for crop in small])
    return vary_light(strip, random, lift=15).reshape(clip.shape)


def _fit(groups: Sequence[Sequence[Tensor]], random: np.random.Generator) -> nn.Module:
    embedder = Embedder(torch.cat([person[:, 0].flatten(0, -2) for group in groups for person in group]))
    optimiser = torch.optim.AdamW(embedder.parameters(), 2e-3, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for _ in range(STEPS):
        chosen = random.permutation(len(groups))[:GROUPS_PER_STEP]
        people = torch.stack([person for index in chosen for person in groups[index]])
        group_of = torch.tensor([index for index in chosen for _ in groups[index]])
        one, other = random.permutation(LOOKS)[:2]
        images, _ = embedder(people[:, one, random.integers(CLIP_LENGTH), None])
        _, videos = embedder(people[:, other])
        logits = SHARPNESS * (images @ videos.T - BOUNDARY)
        same = torch.eye(len(people), dtype=torch.bool)
        # Tracks of different groups may well be one person, so they teach nothing.
        different = (group_of[:, None] == group_of) & ~same
        loss = functional.softplus(-logits[same]).mean() + functional.softplus(logits[different]).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return embedder


def _to_onnx(network: MatcherNetwork, limits: Limits) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.zeros(1, CLIP_LENGTH, CROP_HEIGHT, CROP_WIDTH, 3, dtype=torch.uint8),),
            buffer,  # type: ignore[arg-type]
            input_names=["clips"],
            output_names=["image", "video"],
            dynamic_axes={"clips": {1: "time"}},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_model_from_string(buffer.getvalue())
    onnx.helper.set_model_props(model, {LIMITS_KEY: limits.model_dump_json()})
    return bytes(model.SerializeToString())
