"""Daytime photos, turned into a new site's bad night footage."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pipeline.core.detections import HEAD
from pipeline.core.images import Pixels, encode_jpeg
from pipeline.core.samples import Sample
from pipeline.core.splits import Split, unit_hash
from pipeline.training.conditions import add_noise, recolour

GAIN, BLACK_LEVEL = 0.35, 15
PIXEL_NOISE, ROW_NOISE = 3, 7
QUALITY = 60


def night_jpeg(pixels: Pixels, random: np.random.Generator) -> bytes:
    """Grey, dim, compressed, and noisy in pixels and in whole rows, as a cheap sensor is at full gain."""
    dim = add_noise(recolour(pixels, saturation=0, gain=GAIN, lift=BLACK_LEVEL), PIXEL_NOISE, random)
    streaked = dim + random.normal(0, ROW_NOISE, (len(dim), 1, 1))
    return encode_jpeg(streaked.clip(0, 255).astype(np.uint8), QUALITY)


def deal_photos(samples: Sequence[Sample], most: dict[Split, int]) -> dict[Split, list[Sample]]:
    """The photos to show in each split's hours, up to `most` of each.

    A set's own train photos are shown in train hours only, since the starter model may have learnt from them.
    The others are shared between val and test so that each gets half the crowds, with near-duplicates together.
    """
    dealt: dict[Split, list[Sample]] = {"train": [], "val": [], "test": []}
    twins: dict[str, list[Sample]] = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: unit_hash(sample.frame)):
        (dealt["train"] if sample.split == "train" else twins[sample.group]).append(sample)
    heads: dict[Split, int] = {"test": 0, "val": 0}
    # Crowds go first and so take turns: they hold most heads, and most false alarms.
    for group in sorted(twins.values(), key=_bare_heads, reverse=True):
        count = _bare_heads(group)
        split = min(heads, key=lambda split: heads[split] if count else len(dealt[split]))
        dealt[split] += group
        heads[split] += count
    shuffled = {split: sorted(photos, key=lambda photo: unit_hash(photo.frame)) for split, photos in dealt.items()}
    return {split: photos[: most[split]] for split, photos in shuffled.items()}


def _bare_heads(photos: Sequence[Sample]) -> int:
    return sum(len(photo.truth.named(HEAD)) for photo in photos)
