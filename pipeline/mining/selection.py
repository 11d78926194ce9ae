"""The order in which hard cases deserve a label: fair between plants and between day and night, hard, and varied."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

DRIFT_SHARE = 3
"""This many frames of a drifting camera count as one, against the camera and against its plant."""
SAME_MOMENT_SECONDS, SAME_MOMENT_DISCOUNT = 120, 0.7
"""A frame taken just beside a chosen one mostly shows the same people. The discount fades over these seconds."""
SAME_PLACE_DISTANCE, SAME_PLACE_DISCOUNT = 0.05, 0.4
"""A doubt in the same place as a chosen one is mostly about the same thing."""


class Offer(NamedTuple):
    """A hard case, without its picture. Of two offers, the harder sorts last."""

    hardness: float
    id: str
    plant: str
    camera: str
    night: bool
    seconds: float
    """When it was taken."""
    x: float | None = None
    y: float | None = None
    """Where the hardest thing in it is, from 0 to 1."""


Spent = Mapping[tuple[str, bool, str], int]
"""Frames that each (plant, night, camera) has had."""


def fair_order(
    offers: Iterable[Offer], spent: Spent, kept: Iterable[Offer] = (), drifting: Collection[str] = ()
) -> Iterator[Offer]:
    """Each turn goes to the plant that has had least, there to day or night likewise, and then to the best frame.

    `kept` are earlier choices, which their likes make way for. Ties go to the better frame, and no turn is left unused.
    """
    grouped: dict[tuple[str, bool], list[Offer]] = defaultdict(list)
    for offer in sorted(offers, reverse=True):
        grouped[offer.plant, offer.night].append(offer)
    pools = {key: _Pool(members) for key, members in grouped.items()}
    had: dict[tuple[str, bool], int] = defaultdict(int)

    def charge(plant: str, night: bool, camera: str, frames: int) -> None:
        turns = frames if camera in drifting else frames * DRIFT_SHARE  # whole numbers, so that ties are exact
        had[plant, night] += turns
        if pool := pools.get((plant, night)):
            pool.charge(camera, turns / DRIFT_SHARE)

    def claim(key: tuple[str, bool]) -> tuple[int, int, tuple[float, Offer]]:
        plant, _ = key
        return -had[plant, False] - had[plant, True], -had[key], best[key]

    for (plant, night, camera), frames in spent.items():
        charge(plant, night, camera, frames)
    for offer in kept:
        if pool := pools.get((offer.plant, offer.night)):
            pool.discount_likes(offer)
    best = {key: pool.best() for key, pool in pools.items()}
    while best:
        key = max(best, key=claim)
        _, offer = best.pop(key)
        yield offer
        charge(offer.plant, offer.night, offer.camera, 1)
        pools[key].remove(offer)
        if pools[key].left:
            best[key] = pools[key].best()


class _Pool:
    """The offers of one plant by day or by night, hardest first."""

    def __init__(self, offers: list[Offer]) -> None:
        self._offers = offers
        self.left = {offer.id: row for row, offer in enumerate(offers)}
        self._cameras = np.array([offer.camera for offer in offers])
        self._hardness = np.array([offer.hardness for offer in offers])
        self._seconds = np.array([offer.seconds for offer in offers])
        self._places = np.array([(offer.x, offer.y) for offer in offers], dtype=np.float64)
        self._novelty, self._camera_had = np.ones(len(offers)), np.zeros(len(offers))

    def best(self) -> tuple[float, Offer]:
        """With its worth. A camera counts for less the more it has had, so that no one camera fills a plant's turns."""
        worth = self._hardness * self._novelty / np.sqrt(1 + self._camera_had)
        row = int(worth.argmax())
        return float(worth[row]), self._offers[row]

    def charge(self, camera: str, frames: float) -> None:
        self._camera_had[self._cameras == camera] += frames

    def discount_likes(self, chosen: Offer) -> None:
        rows = np.flatnonzero(self._cameras == chosen.camera)
        apart = np.abs(self._seconds[rows] - chosen.seconds)
        novelty = 1 - SAME_MOMENT_DISCOUNT * np.exp(-apart / SAME_MOMENT_SECONDS)
        distance = np.linalg.norm(self._places[rows] - np.array((chosen.x, chosen.y), dtype=np.float64), axis=1)
        novelty[distance < SAME_PLACE_DISTANCE] *= 1 - SAME_PLACE_DISCOUNT  # an unknown place is NaN, and near none
        self._novelty[rows] = np.minimum(self._novelty[rows], novelty)

    def remove(self, chosen: Offer) -> None:
        self._hardness[self.left.pop(chosen.id)] = -np.inf
        self.discount_likes(chosen)
