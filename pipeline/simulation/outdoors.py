"""One photo as a fixed outdoor camera: days and nights, weather, shadows, people and parked lorries."""

import math
from datetime import datetime
from typing import cast

import cv2
import numpy as np

from pipeline.core.images import Pixels, resize
from pipeline.core.splits import unit_hash
from pipeline.training.conditions import add_noise, recolour

WIDTH, HEIGHT = 160, 90
HOUR, DAY = 3600, 86400
CHANGES = ("infrared", "fog", "knocked")


class Outdoors:
    """The picture is a function of the time. None of what it does by itself is drift."""

    def __init__(self, photo: Pixels, seed: int) -> None:
        self._seed, self._random = seed, np.random.default_rng(seed)
        self._ground = resize(photo, WIDTH, HEIGHT).astype(np.float32)
        self._noon, self._season = self._random.uniform(0, 24), self._random.uniform(0, 365)
        self._has_infrared = self._random.random() < 0.6
        self._shadows = (self._blobs(2 * WIDTH, 16) > 0.6).astype(np.float32)
        self._lamps = 0.25 + 0.5 * self._blobs(WIDTH, 40)

    def daylight(self, moment: datetime) -> float:
        """From 0 to 1. Dusk takes an hour, moves with the season, and comes half an hour earlier under cloud."""
        seconds = moment.timestamp()
        half_day = 6 + 2 * math.sin(2 * math.pi * (self._season + seconds / DAY) / 365) - self._cloud(seconds) / 2
        return min(1.0, max(0.0, 0.5 + half_day - abs(self._from_noon(seconds))))

    def shoot(self, moment: datetime, change: str | None = None, severity: float = 0.5) -> Pixels:
        """The picture, with one of `CHANGES` from mild (0) to severe (1)."""
        seconds, daylight = moment.timestamp(), self.daylight(moment)
        cloud, shadow_at = self._cloud(seconds), round((self._from_noon(seconds) + 12) / 24 * WIDTH)
        sun = 1 - 0.4 * (1 - cloud) * self._shadows[:, shadow_at : shadow_at + WIDTH]
        light = daylight * sun * (1 - 0.25 * cloud) + (1 - daylight) * self._lamps
        pixels = (self._peopled(seconds) * light[..., None]).clip(0, 255).astype(np.uint8)
        clarity = 1 - 0.2 * max(0.0, 2 * cloud - 1)  # rain
        if change == "fog":
            clarity *= 0.5 - 0.3 * severity
        grey = change == "infrared" or (self._has_infrared and daylight < 0.4)
        airlight = 1.4 * float(pixels.mean())
        saturation = 0 if grey else 1 - 0.3 * cloud
        pixels = recolour(pixels, saturation=saturation, gain=clarity, lift=airlight * (1 - clarity))
        angle = 5 * severity if change == "knocked" else 0
        turn = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), angle, 1).astype(np.float64)
        turn[:, 2] += self._random.normal(0, 0.15, 2)  # wind
        if change == "knocked":
            turn[0, 2] += (0.03 + 0.22 * severity) * WIDTH
        pixels = cast(Pixels, cv2.warpAffine(pixels, turn, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT))
        return add_noise(pixels, 3 - 2 * daylight, self._random)

    def _from_noon(self, seconds: float) -> float:
        return (seconds / HOUR - self._noon + 12) % 24 - 12

    def _cloud(self, seconds: float) -> float:
        """Spells of a day and a half, with showers and gaps of an hour."""
        spells = self._wander("spell", seconds / (36 * HOUR))
        return min(1.0, max(0.0, 1.2 * spells + 0.4 * self._wander("shower", seconds / HOUR) - 0.3))

    def _wander(self, name: str, position: float) -> float:
        step, part = divmod(position, 1)
        return (1 - part) * self._draw(name, step) + part * self._draw(name, step + 1)

    def _draw(self, name: str, step: float) -> float:
        return unit_hash(f"{self._seed}:{name}:{step}")

    def _peopled(self, seconds: float) -> np.ndarray:
        """A lorry over a tenth to a third of the picture is parked in one of every five spans of two hours."""
        scene, span = self._ground.copy(), seconds // (2 * HOUR)
        if self._draw("lorry", span) < 0.2:
            side = math.sqrt(0.1 + 0.23 * self._draw("size", span))
            left, top = (self._draw(axis, span) * (1 - side) for axis in "xy")
            rows, columns = slice(int(top * HEIGHT), int((top + side) * HEIGHT)), slice(int(left * WIDTH), None)
            scene[rows, columns][:, : int(side * WIDTH)] = [255 * self._draw(channel, span) for channel in "rgb"]
        for _ in range(self._random.poisson(1.5)):
            x, y = self._random.integers(WIDTH), self._random.integers(HEIGHT)
            scene[y : y + 16, x : x + 5] = self._random.uniform(0, 255, 3)
        return scene

    def _blobs(self, width: int, size: int) -> np.ndarray:
        coarse = self._random.random((HEIGHT // size + 2, width // size + 2), dtype=np.float32)
        return cv2.resize(coarse, (width, HEIGHT), interpolation=cv2.INTER_CUBIC).clip(0, 1)
