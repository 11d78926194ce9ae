"""Drawn views of a turbine hall at night, with workers whose boxes are known."""

from functools import lru_cache
from typing import cast

import cv2
import numpy as np

from pipeline.core.detections import HEAD, HELMET, Detections
from pipeline.core.images import Pixels, resize
from pipeline.training.conditions import add_noise, recolour

WIDTH, HEIGHT = 384, 256
OVERSAMPLING = 2
FLOOR = 120
PLACES = 6
"""Workers stand in different sixths of the view, so no head hides another."""

Colour = tuple[int, ...]
HELMETS = ((250, 205, 30), (240, 240, 235), (215, 45, 40), (45, 105, 215), (245, 130, 25))
SKINS = ((235, 190, 160), (205, 155, 115), (165, 115, 80), (120, 80, 55))
HAIRS = ((30, 25, 22), (70, 45, 28), (125, 90, 50), (140, 135, 130))
CLOTHES = ((40, 65, 125), (225, 110, 30), (70, 85, 80), (170, 190, 40), (110, 115, 125))
METALS = ((120, 135, 140), (70, 115, 110), (150, 95, 60), (165, 165, 155), (75, 95, 130))


class Canvas:
    """Smooth shapes, in the finished frame's coordinates."""

    def __init__(self, pixels: Pixels) -> None:
        self.pixels = pixels

    def oval(
        self, x: float, y: float, across: float, down: float, colour: Colour, arc: tuple[int, int] = (0, 360)
    ) -> None:
        """An ellipse by its centre and radii; the arc (180, 360) is its upper half."""
        cv2.ellipse(self.pixels, _point(x, y), _point(across, down), 0, *arc, colour, cv2.FILLED, cv2.LINE_AA)

    def stroke(self, x: float, y: float, to_x: float, to_y: float, width: float, colour: Colour) -> None:
        """A line with round ends."""
        cv2.line(
            self.pixels, _point(x, y), _point(to_x, to_y), colour, max(1, round(width * OVERSAMPLING)), cv2.LINE_AA
        )

    def block(self, left: float, top: float, right: float, bottom: float, colour: Colour) -> None:
        """A rectangle."""
        cv2.rectangle(self.pixels, _point(left, top), _point(right, bottom), colour, cv2.FILLED)


def draw_scene(camera: int, random: np.random.Generator) -> tuple[Pixels, Detections]:
    """One frame of a camera, whose hall stays the same. Bare heads are far more common than at a real plant."""
    canvas, boxes, labels = Canvas(_hall(camera).copy()), [], []
    workers = 0 if random.random() < 0.15 else int(random.integers(3, PLACES + 1))
    for place, nearness in zip(random.permutation(PLACES)[:workers], np.sort(random.random(workers)), strict=True):
        label = HEAD if random.random() < 0.58 else HELMET
        x = (place + random.uniform(0.3, 0.7)) * WIDTH / PLACES
        boxes.append(_worker(canvas, x, FLOOR + 30 + 100 * nearness, 7 + 6 * nearness, label, random))
        labels.append(label)
    lit = recolour(resize(canvas.pixels, WIDTH, HEIGHT), saturation=0.55, gain=np.array([0.85, 0.72, 0.5]))
    return add_noise(lit, 7, random), Detections.of(boxes, labels)


@lru_cache(16)
def _hall(camera: int) -> Pixels:
    random = np.random.default_rng(camera)
    shade = np.concatenate(
        [np.linspace(70, 115, FLOOR * OVERSAMPLING), np.linspace(85, 150, (HEIGHT - FLOOR) * OVERSAMPLING)]
    )
    canvas = Canvas(
        cast(Pixels, (shade[:, None, None] * np.ones((WIDTH * OVERSAMPLING, 1)) * (0.95, 1, 1.05)).astype(np.uint8))
    )
    for x in np.arange(random.uniform(0, 40), WIDTH, 76):
        canvas.block(x, 0, x + 9, FLOOR, (58, 64, 72))
        canvas.stroke(x, FLOOR, WIDTH / 2 + (x - WIDTH / 2) * 2.6, HEIGHT, 0.5, (80, 84, 88))
    for y in random.uniform(12, 62, 3):
        colour = _pick(METALS, random)
        canvas.stroke(0, y, WIDTH, y, 8, _shaded(colour, 0.7))
        canvas.stroke(0, y - 1, WIDTH, y - 1, 3, colour)
    for x in (np.arange(3) + random.uniform(0.1, 0.45, 3)) * WIDTH / 3:
        _machine(canvas, x, random)
    canvas.stroke(0, FLOOR + 22, WIDTH, FLOOR + 22, 2, (215, 185, 50))
    return canvas.pixels


def _machine(canvas: Canvas, x: float, random: np.random.Generator) -> None:
    """A tank with a gauge and a valve: round things of a head's size, to tempt false alarms."""
    width, top, colour = random.uniform(45, 70), random.uniform(60, 85), _pick(METALS, random)
    canvas.stroke(x + width / 2, 0, x + width / 2, top, 6, _shaded(colour, 0.8))
    canvas.oval(x + width / 2, top, width / 2, 11, _shaded(colour, 1.15))
    canvas.block(x, top, x + width, FLOOR + 10, colour)
    canvas.block(x + width * 0.78, top, x + width, FLOOR + 10, _shaded(colour, 0.75))
    canvas.oval(x + 15, top + 17, 8, 8, (40, 40, 44))
    canvas.oval(x + 15, top + 17, 6.5, 6.5, (225, 225, 215))
    canvas.stroke(x + 15, top + 17, x + 19, top + 13, 1, (150, 30, 30))
    canvas.oval(x + width - 13, top + 30, 7, 7, (175, 45, 40))
    canvas.oval(x + width - 13, top + 30, 4, 4, _shaded(colour, 0.5))


def _worker(
    canvas: Canvas, x: float, feet: float, radius: float, label: str, random: np.random.Generator
) -> list[float]:
    """Draw a worker whose head is `radius` wide each way, and return the box around head and helmet."""
    y, clothes, skin = feet - 10.5 * radius, _pick(CLOTHES, random), _pick(SKINS, random)
    canvas.oval(x, feet, 2.2 * radius, 0.5 * radius, (62, 64, 66))
    for side in (-1, 1):
        hand = x + side * radius * random.uniform(1.6, 2.4), y + radius * random.uniform(4.4, 5.6)
        foot = x + side * radius * random.uniform(0.5, 1.2)
        canvas.stroke(x + side * 0.55 * radius, y + 5.6 * radius, foot, feet - 0.4 * radius, radius, (42, 48, 66))
        canvas.stroke(x + side * 1.2 * radius, y + 2.1 * radius, *hand, 0.75 * radius, _shaded(clothes, 0.8))
        canvas.oval(*hand, 0.4 * radius, 0.45 * radius, skin)
    canvas.stroke(x, y, x, y + 1.6 * radius, 0.7 * radius, _shaded(skin, 0.8))
    canvas.stroke(x, y + 2.7 * radius, x, y + 4.8 * radius, 2.4 * radius, clothes)
    canvas.block(x - 1.2 * radius, y + 3.7 * radius, x + 1.2 * radius, y + 4.05 * radius, (220, 220, 210))

    hair, turned = _pick(HAIRS, random), random.uniform(-0.25, 0.25) * radius
    canvas.oval(x, y, 0.9 * radius, 1.15 * radius, hair)
    if random.random() < 0.75:  # the rest face away
        canvas.oval(x + turned / 2, y + 0.3 * radius, 0.76 * radius, 0.88 * radius, skin)
        for side in (-1, 1):
            canvas.oval(x + turned + side * 0.32 * radius, y + 0.15 * radius, 0.1 * radius, 0.1 * radius, (40, 30, 30))
    if label == HEAD:
        return [x - 0.95 * radius, y - 1.2 * radius, x + 0.95 * radius, y + 1.2 * radius]
    shell, brim = _pick(HELMETS, random), y - 0.25 * radius
    canvas.oval(x, brim, 1.05 * radius, 1.15 * radius, shell, (180, 360))
    canvas.stroke(x - 1.15 * radius, brim, x + 1.15 * radius, brim, 0.2 * radius, _shaded(shell, 0.8))
    return [x - 1.25 * radius, y - 1.45 * radius, x + 1.25 * radius, y + 1.2 * radius]


def _pick(colours: tuple[Colour, ...], random: np.random.Generator) -> Colour:
    return colours[random.integers(len(colours))]


def _shaded(colour: Colour, light: float) -> Colour:
    return tuple(min(255, round(channel * light)) for channel in colour)


def _point(x: float, y: float) -> tuple[int, int]:
    return round(x * OVERSAMPLING), round(y * OVERSAMPLING)
