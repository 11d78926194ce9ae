"""A drawn crew that walks about one area, seen by several cameras and a made-up detector."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pipeline.core.detections import HEAD, HELMET, Detections, Floats
from pipeline.core.images import Pixels, resize
from pipeline.simulation.scenes import HAIRS, HEIGHT, HELMETS, OVERSAMPLING, SKINS, WIDTH, Canvas, Colour
from pipeline.training.conditions import vary_light
from pipeline.training.groups import FRAMES_PER_SECOND

VIEWS = 3
UNIFORM = ((40, 65, 125), (42, 48, 66), (220, 220, 210), HELMETS[0])
BARE, HIDDEN = 0.25, 0.3
"""The shares of workers without a helmet, and of workers whom a given view does not see."""
HELMET_MISREAD, HEAD_MISREAD = 0.2, 0.03


@dataclass(frozen=True, eq=False)
class Worker:
    """The floor runs from -1 to 1 each way."""

    outfit: tuple[Colour, ...]
    """Jacket, trousers, the band on the jacket's front, and helmet."""
    skin: Colour
    hair: Colour
    build: float
    bare: bool
    start: Floats
    heading: float
    turning: float


@dataclass(frozen=True, eq=False)
class Shot:
    """One frame of one view, with the worker behind each detection."""

    pixels: Pixels
    detections: Detections
    seconds: float
    workers: list[Worker]


def hire_crew(size: int, uniforms: bool, random: np.random.Generator) -> list[Worker]:
    """Workers in any colours, or all in one uniform and helmet, so that only skin, hair and build differ."""

    def pick(colours: tuple[Colour, ...]) -> Colour:
        return colours[random.integers(len(colours))]

    crew = []
    for _ in range(size):
        clothes = [tuple(colour) for colour in random.integers(20, 236, (3, 3)).tolist()]
        outfit = UNIFORM if uniforms else (*clothes, pick(HELMETS))
        body = pick(SKINS), pick(HAIRS), random.uniform(0.85, 1.2), bool(random.random() < BARE)
        crew.append(Worker(outfit, *body, random.uniform(-0.7, 0.7, 2), random.uniform(0, 6.3), random.normal(0, 0.8)))
    return crew


def film(crew: list[Worker], view: int, frames: int, random: np.random.Generator) -> Iterator[Shot]:
    """One view of the crew. Whom it misses and whom it misreads stays the same throughout, as with a bad angle."""
    readings = {worker: _reading(worker, random) for worker in crew if random.random() >= HIDDEN}
    angle, light = view * 2 * np.pi / VIEWS, random.integers(2**32)
    to_view = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    for seconds in (np.arange(frames) / FRAMES_PER_SECOND).tolist():
        canvas = Canvas(_clutter(view).copy())
        places = {worker: to_view @ _position(worker, seconds) for worker in readings}
        boxes = {}
        for worker in sorted(places, key=lambda one: places[one][1]):
            facing = worker.heading + worker.turning * seconds + angle
            boxes[worker] = _draw(canvas, worker, places[worker], facing, stride=np.sin(7 * seconds + worker.heading))
        seen = [worker for worker, box in boxes.items() if box[0] > 0 and box[2] < WIDTH]
        detections = Detections.of(
            [boxes[worker] + random.normal(0, 0.7, 4) for worker in seen],
            [readings[worker][0] for worker in seen],
            [readings[worker][1] for worker in seen],
        )
        pixels = vary_light(resize(canvas.pixels, WIDTH, HEIGHT), np.random.default_rng(light), lift=10)
        yield Shot(pixels, detections, seconds, seen)


def _reading(worker: Worker, random: np.random.Generator) -> tuple[str, float]:
    """The detector's label and score. Its mistakes score lower."""
    right, wrong = (HEAD, HELMET) if worker.bare else (HELMET, HEAD)
    if random.random() < (HEAD_MISREAD if worker.bare else HELMET_MISREAD):
        return wrong, random.uniform(0.5, 0.78)
    return right, random.uniform(0.6, 0.98)


def _position(worker: Worker, seconds: float) -> Floats:
    heading = worker.heading + worker.turning * seconds / 2
    return np.asarray(worker.start + 0.1 * seconds * np.array([np.cos(heading), np.sin(heading)]))


@lru_cache(VIEWS)
def _clutter(view: int) -> Pixels:
    random = np.random.default_rng(view)
    canvas = Canvas(np.full((HEIGHT * OVERSAMPLING, WIDTH * OVERSAMPLING, 3), 110, dtype=np.uint8))
    for x, y, width, height in random.uniform(0, [WIDTH, HEIGHT, 70, 50], (60, 4)):
        canvas.block(x - width, y - height, x, y, tuple(random.integers(70, 160, 3).tolist()))
    return canvas.pixels


def _draw(canvas: Canvas, worker: Worker, place: Floats, facing: float, stride: float) -> Floats:
    """Draw a worker, and return the head's box. From the side the body is narrower, and from behind it has no band."""
    jacket, trousers, band, shell = worker.outfit
    radius, front = 6 + 1.5 * place[1], np.sin(facing)
    x, y = WIDTH * (0.5 + 0.45 * place[0]), 90 + 65 * place[1]
    half = radius * worker.build * (1 + 0.4 * abs(front))
    for side in (-1, 1):
        swing = side * stride * radius * np.cos(facing)
        hip, shoulder = x + side * half / 2, x + side * half
        canvas.stroke(hip, y + 6 * radius, hip + swing, y + 12 * radius, 1.2 * radius, trousers)
        canvas.stroke(shoulder, y + 2.2 * radius, shoulder - swing, y + 6 * radius, 0.8 * radius, jacket)
    canvas.block(x - half, y + 1.4 * radius, x + half, y + 6.4 * radius, jacket)
    canvas.oval(x, y, 0.9 * radius, 1.15 * radius, worker.hair)
    if front > -0.3:
        canvas.block(x - half, y + 3.2 * radius, x + half, y + 4 * radius, band)
        canvas.oval(x + 0.2 * radius * np.cos(facing), y + 0.3 * radius, 0.7 * radius, 0.88 * radius, worker.skin)
    if not worker.bare:
        canvas.oval(x, y - 0.2 * radius, 1.05 * radius, 1.05 * radius, shell, (180, 360))
    return np.array([x - radius, y - 1.25 * radius, x + radius, y + 1.2 * radius])
