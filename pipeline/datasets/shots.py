"""Frames cut from one shot of a moving camera. They are no copies, but show the same people moments apart."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.datasets.formats.folder import ROLE_FOLDERS, fold, split_named
from pipeline.datasets.glance import SIDE, standardised, thumbnail_pixels

NEIGHBOURS = 3
MIN_COLOURS = 0.9
MIN_LAYOUT = 0.6
MIN_DETAIL = 0.4
SAME_COLOURS = 0.95
ROUGH_LAYOUT = 0.35
"""Enough with the same colours, as when a camera follows a worker."""
MIN_SPREAD = 6
"""Grey levels. A picture with less is mostly blank, as at night, and any two people on it would line up."""
SHIFT = 5
"""How far the view may move between two frames, in pixels of a thumbnail."""
_PATCH = 8

Thumbnail = NDArray[np.float32]


class Still(NamedTuple):
    """A photo's name in its source, and its `Glance`."""

    name: str
    thumbnail: bytes
    colours: bytes


def shot_pairs(stills: Mapping[int, Still], start: int) -> Iterator[tuple[int, int]]:
    """Link photos that follow one another by name and show one scene from a view that moved.

    Each pair holds a photo from `start` on. The likeness alone would link strangers in a large set.
    """
    everything = sorted(stills, key=lambda index: _sequence_key(stills[index].name))
    # The new ones also go alone, since an earlier source with the same numbering would come between them.
    pairs = {*_neighbours(everything), *_neighbours([index for index in everything if index >= start])}
    return (pair for pair in pairs if max(pair) >= start and _same_shot(stills[pair[0]], stills[pair[1]]))


def _neighbours(order: list[int]) -> Iterator[tuple[int, int]]:
    for step in range(1, NEIGHBOURS + 1):
        yield from zip(order, order[step:], strict=False)


def _sequence_key(name: str) -> tuple[tuple[str, ...], list[str | int]]:
    """`frame9` comes before `frame10`, whichever split each was put in."""
    *folders, file = PurePosixPath(fold(name)).parts
    place = tuple(folder for folder in folders if folder not in ROLE_FOLDERS and not split_named(folder))
    pieces = re.split(r"([0-9]+)", file)
    return place, [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]


def _same_shot(first: Still, second: Still) -> bool:
    one, other = (np.frombuffer(still.colours, np.uint8) / 255 for still in (first, second))
    if (colours := one @ other) < MIN_COLOURS:
        return False
    ours, theirs = thumbnail_pixels([first.thumbnail, second.thumbnail])
    if min(_spread(ours), _spread(theirs)) < MIN_SPREAD or _fixed_view(ours, theirs):
        return False
    layout = _best_fit(ours, theirs)
    if colours >= SAME_COLOURS:
        return layout >= ROUGH_LAYOUT
    return layout >= MIN_LAYOUT and _best_fit(_detail(ours, 7), _detail(theirs, 7)) >= MIN_DETAIL


def _fixed_view(one: Thumbnail, other: Thumbnail) -> bool:
    """Whether the background stands still. A fixed camera's frames may lie days apart, so sharing it links nothing."""
    if _spread(one - other) <= 1:
        return True
    # Where the light changed, a quarter of the view still has the same edges.
    agreement = (_patches(one) * _patches(other)).mean(axis=(1, 2))
    return bool((agreement >= 0.95).mean() >= 0.25)


def _spread(pixels: Thumbnail) -> float:
    return float(np.median(np.abs(pixels - np.median(pixels))))


def _patches(pixels: Thumbnail) -> NDArray[np.float32]:
    across = SIDE // _PATCH
    grid = _detail(pixels, 3).reshape(across, _PATCH, across, _PATCH).swapaxes(1, 2)
    return standardised(grid.reshape(-1, _PATCH, _PATCH))


def _detail(pixels: Thumbnail, size: int) -> Thumbnail:
    return np.asarray(pixels - cv2.blur(pixels, (size, size)), np.float32)


def _best_fit(one: Thumbnail, other: Thumbnail) -> float:
    """The highest correlation of either picture's middle with any part of the other."""
    middle = np.s_[SHIFT:-SHIFT, SHIFT:-SHIFT]
    fits = (cv2.matchTemplate(a, b[middle], cv2.TM_CCOEFF_NORMED) for a, b in ((one, other), (other, one)))
    return max(float(fit.max()) for fit in fits)
