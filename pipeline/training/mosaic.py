"""Training pictures: Mosaics of crops around the labelled objects.

Most of a frame is background. Cropping around objects shows the network several times as many per step.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch

from pipeline.core.detections import HEAD, HELMET, Floats, box_area
from pipeline.core.images import Pixels, resize
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.inference.frames import PADDING, fit
from pipeline.models.assignment import PictureTruth, Targets
from pipeline.training.conditions import degrade, vary_light
from pipeline.training.hair import paint_hair

Batch = tuple[torch.Tensor, Targets]

CACHE_BYTES = 700_000_000
BACKGROUND_SHARE = 0.22
"""Crops placed anywhere in the frame, so that what is far from people is learnt too."""
MIN_VISIBLE = 0.5
"""A box cut to less than this by its crop is ignored: neither an object nor background."""
MIN_SIDE = 5
CLOSE_UP_SHARE, CLOSE_UP_ZOOM = 0.14, 2.5
STRETCH = 0.1
"""The spread of each axis's own zoom: many cameras send pixels that are not square."""


class Mosaics:
    """`mosaics[n]` is the nth batch. It depends on the seed and on n alone, so a run can resume."""

    def __init__(self, samples: Sequence[Sample], params: Params, ramp: int = 0) -> None:
        """The augmentation grows to its full strength over the first `ramp` batches."""
        self._ramp = ramp
        self.samples, self.classes, self.settings = samples, params.classes, params.train
        self._shares = np.cumsum(frame_shares(samples))
        largest = max(min(sample.width * sample.height, params.preprocessing.size**2) for sample in samples)
        self._frame = lru_cache(CACHE_BYTES // (3 * largest))(
            lambda index: fit(samples[index].pixels(), params.preprocessing)
        )

    def __getitem__(self, number: int) -> Batch:
        random = np.random.default_rng([self.settings.seed, number])
        strength = min(1.0, (number + 1) / (self._ramp + 1))
        pictures, truths = zip(*(self._picture(random, strength) for _ in range(self.settings.batch)), strict=True)
        return torch.from_numpy(np.stack(pictures)), Targets.of(truths, len(self.classes))

    def _picture(self, random: np.random.Generator, strength: float) -> tuple[Pixels, PictureTruth]:
        side = self.settings.crop
        canvas = np.full((side, side, 3), PADDING, dtype=np.uint8)
        whole = not self.settings.mosaic or random.random() < CLOSE_UP_SHARE * (0.3 + 0.7 * strength)
        grid = 1 if whole else int(random.choice([2, 3], p=[0.6, 0.4]))
        boxes, classes, ignored, excused = [], [], [], []
        for top, bottom in _cuts(side, grid, random):
            for left, right in _cuts(side, grid, random):
                index = int(np.searchsorted(self._shares, random.random() * self._shares[-1]))
                sample, tile = self.samples[index], np.array([left, top, right, bottom])
                placed = self._paste(index, canvas[top:bottom, left:right], random, strength) + np.tile(tile[:2], 2)
                cut = placed.clip(np.tile(tile[:2], 2), np.tile(tile[2:], 2))
                visible = box_area(cut) / np.maximum(box_area(placed), 1e-9)
                for box, label, share in zip(cut, sample.truth.labels, visible, strict=True):
                    if label in self.classes and share >= MIN_VISIBLE and min(box[2:] - box[:2]) >= MIN_SIDE:
                        boxes.append(box)
                        classes.append(self.classes.index(label))
                    elif share > 0:
                        ignored.append(box)
                        excused.append([True] * len(self.classes))
                ignored.append(tile)
                excused.append([name not in sample.covers for name in self.classes])
        return canvas, PictureTruth(boxes, classes, ignored, excused)

    def _paste(self, index: int, tile: Pixels, random: np.random.Generator, strength: float) -> Floats:
        """Fill `tile` from one frame, and return all that frame's boxes in the tile's coordinates."""
        sample, frame = self.samples[index], self._frame(index)
        frame_size, tile_size = np.array(frame.shape[1::-1]), np.array(tile.shape[1::-1])
        boxes = sample.truth.boxes * np.tile(frame_size / (sample.width, sample.height), 2)
        zoom = random.lognormal(0, 0.25 + 0.2 * strength)
        centre, extent = random.random(2) * frame_size, np.zeros(2)
        stretch, subject = random.lognormal(0, STRETCH * strength) ** np.array([1, -1]), None
        if len(boxes) and random.random() >= BACKGROUND_SHARE:
            favour = np.where(sample.truth.labels == HEAD, 2.0, 1.0)
            subject = random.choice(len(boxes), p=favour / favour.sum())
            box = boxes[subject]
            centre, extent = (box[:2] + box[2:]) / 2, np.maximum(box[2:] - box[:2], 1)
            if self.settings.mosaic and tile_size.min() == self.settings.crop:  # only such a tile has room
                zoom *= CLOSE_UP_ZOOM
            zoom = min(max(zoom, 9 / extent.max()), 0.8 * (tile_size / extent / stretch).min())

        window = np.clip(np.round(tile_size / zoom / stretch), 1, frame_size).astype(int)
        slack = (window - extent).clip(min=0) * random.uniform(-0.4, 0.4, 2)
        left, top = np.clip(centre - window / 2 + slack, 0, frame_size - window).astype(int)
        width, height = np.clip(np.round(window * zoom * stretch), 1, tile_size).astype(int)
        crop = resize(frame[top : top + window[1], left : left + window[0]], width, height)
        boxes = (boxes - np.tile([left, top], 2)) * np.tile((width, height) / window, 2)
        if subject is not None and not sample.night and (label := sample.truth.labels[subject]) in (HEAD, HELMET):
            share = self.settings.turn_away if label == HEAD else self.settings.turn_away / 4
            if random.random() < share * strength:
                crop = crop.copy()  # it may be a view of the cached frame
                paint_hair(crop, boxes[subject], random, bare=label == HEAD)
        # A night frame has little signal to spare: shifting its blacks or degrading it again would erase the heads.
        crop = vary_light(crop, random, lift=2 if sample.night else 15)
        if not sample.night and random.random() < self.settings.degrade * strength:
            crop = degrade(crop, random)
        if random.random() < 0.5:
            crop, boxes = crop[:, ::-1], boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0, width, 0]
        tile[:height, :width] = crop
        return np.asarray(boxes, dtype=np.float64)


def frame_shares(samples: Sequence[Sample]) -> Floats:
    """Busy frames come up more often, and so do frames of a plant or a time of day that has few."""
    sizes = Counter((sample.plant, sample.night) for sample in samples)
    return np.sqrt([max(len(sample.truth), 0.25) / sizes[sample.plant, sample.night] for sample in samples])


def _cuts(side: int, count: int, random: np.random.Generator) -> list[tuple[int, int]]:
    inner = (np.arange(1, count) + random.uniform(-0.2, 0.2, count - 1)) * side / count
    return list(pairwise([0, *inner.astype(int).tolist(), side]))
