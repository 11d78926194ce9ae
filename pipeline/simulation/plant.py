"""A simulated plant: cameras that are folders, filled on a simulated clock with one frame an hour."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from pipeline.core.detections import Detections
from pipeline.core.files import hash_bytes
from pipeline.core.images import encode_jpeg
from pipeline.core.samples import Sample
from pipeline.core.splits import Split, hour_group, split_of
from pipeline.simulation.night import deal_photos, night_jpeg
from pipeline.simulation.scenes import draw_scene

PLANT = "simulated-plant"
CAMERAS = tuple(f"hall-{number}" for number in range(1, 9))
FIRST_NIGHT = datetime(2024, 1, 8, 20, tzinfo=UTC)
NIGHT_HOURS = 10

Shoot = Callable[[Split, int, int, np.random.Generator], tuple[bytes, Detections]]
"""Gives a JPEG and its truth for (split, the frame's number in that split, the camera's number, randomness)."""


@dataclass(frozen=True)
class Footage:
    """What the cameras will show, and how many frames of it in each split's hours."""

    frames: dict[Split, int]
    shoot: Shoot


def drawn_footage(frames: dict[Split, int]) -> Footage:
    """Drawn scenes, which need no data."""

    def shoot(split: Split, number: int, camera: int, random: np.random.Generator) -> tuple[bytes, Detections]:
        pixels, truth = draw_scene(camera, random)
        return encode_jpeg(pixels, 70), truth

    return Footage(frames, shoot)


def replayed_footage(samples: Sequence[Sample], most: dict[Split, int]) -> Footage:
    """Labelled photos, as night footage."""
    photos = deal_photos(samples, most)

    def shoot(split: Split, number: int, camera: int, random: np.random.Generator) -> tuple[bytes, Detections]:
        return night_jpeg(photos[split][number].pixels(), random), photos[split][number].truth

    return Footage({split: len(dealt) for split, dealt in photos.items()}, shoot)


def record(footage: Footage, folder: Path) -> dict[str, Detections]:
    """Write night after night into a folder per camera, until the footage is used up. Returns the truth by frame."""
    shot, truths = Counter[Split](), {}
    for camera in CAMERAS:
        (folder / camera).mkdir(parents=True, exist_ok=True)
    for hour in itertools.count():
        moment = FIRST_NIGHT + timedelta(days=hour // NIGHT_HOURS, hours=hour % NIGHT_HOURS)
        for number, camera in enumerate(CAMERAS):
            split = split_of(hour_group(PLANT, camera, moment))
            if shot[split] < footage.frames[split]:
                jpeg, truth = footage.shoot(split, shot[split], number, np.random.default_rng([hour, number]))
                path = folder / camera / f"{hour:05}.jpg"
                path.write_bytes(jpeg)
                os.utime(path, (moment.timestamp(), moment.timestamp()))
                truths[hash_bytes(jpeg)] = truth
                shot[split] += 1
        if shot.total() == sum(footage.frames.values()):
            break
    return truths
