"""Near-duplicate photos: resized, recompressed or mirrored copies, and frames between which nothing moved."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.datasets.glance import SIDE, standardised, thumbnail_pixels

MIN_CORRELATION = 0.95
LOCAL_CHANGE = (0.4, 1.25)
"""What one spot may always, and may never, differ by, in standard deviations of a thumbnail."""
MAX_PEAK = 10
"""Between those, by how much it may exceed the typical difference."""
LEAF = 512
TREES = 12
"""One tree may part two twins. That all of them do is very unlikely."""
_CANDIDATES = 8
_BLOCK = 256

Indices = NDArray[np.intp]
Sketches = NDArray[np.float32]


def twin_pairs(thumbnails: Sequence[bytes], start: int) -> Iterator[tuple[int, int]]:
    """Link each photo from `start` on to earlier twins. Coarse sketches shortlist, and thumbnails decide.

    Only photos in one leaf of a random tree are compared, so the time hardly grows faster than their number.
    """
    count = len(thumbnails)
    if start >= count:
        return
    sketches = np.concatenate([_sketches(thumbnails[first : first + _BLOCK]) for first in range(0, count, _BLOCK)])
    shortlist = np.empty(0, np.intp)
    for leaves in _trees(sketches):
        found = [_alike(sketches, leaf, start) for leaf in leaves]
        shortlist = np.union1d(shortlist, np.concatenate([later * count + earlier for later, earlier in found]))
    for first in range(0, len(shortlist), _BLOCK):
        later, earlier = np.divmod(shortlist[first : first + _BLOCK], count)
        same = _are_twins([thumbnails[index] for index in later], [thumbnails[index] for index in earlier])
        yield from zip(later[same].tolist(), earlier[same].tolist(), strict=True)


def _trees(sketches: Sketches) -> Iterator[Iterator[Indices]]:
    left, right = sketches[:, :, :4], sketches[:, :, :3:-1]
    points = np.concatenate([left + right, np.abs(left - right)], axis=2).reshape(-1, 64)  # alike for a mirror image
    random = np.random.default_rng(0)

    def leaves(members: Indices) -> Iterator[Indices]:
        if len(members) <= LEAF:
            yield np.sort(members)
            return
        # Halving along the line between two members adapts to a crowd of similar photos, such as one camera's.
        one, other = points[random.choice(members, 2, replace=False)]
        ordered = members[np.argsort(points[members] @ (one - other), kind="stable")]
        for half in np.array_split(ordered, 2):
            yield from leaves(half)

    for _ in range(TREES if len(points) > LEAF else 1):
        yield leaves(np.arange(len(points)))


def _alike(sketches: Sketches, leaf: Indices, start: int) -> tuple[Indices, Indices]:
    """Pairs of a new photo and one of the earlier ones whose sketches are most like its own."""
    new = leaf[leaf >= start]
    theirs = sketches[leaf].reshape(-1, 64).T
    likeness = np.maximum(sketches[new].reshape(-1, 64) @ theirs, sketches[new, :, ::-1].reshape(-1, 64) @ theirs)
    near = (likeness >= MIN_CORRELATION) & (leaf < new[:, None])
    crowded = np.flatnonzero(near.sum(axis=1) > _CANDIDATES)  # a fixed camera's frames are all alike from afar
    if len(crowded):
        best = np.argpartition(np.where(near[crowded], likeness[crowded], 0), -_CANDIDATES)[:, -_CANDIDATES:]
        near[crowded] = False
        near[crowded[:, None], best] = True
    rows, columns = np.nonzero(near)
    return new[rows], leaf[columns]


def _are_twins(ones: Sequence[bytes], others: Sequence[bytes]) -> NDArray[np.bool_]:
    ours, theirs = standardised(thumbnail_pixels(ones)), standardised(thumbnail_pixels(others))
    change = np.abs(np.stack([ours, ours[:, :, ::-1]]) - theirs)
    mean_square = np.square(change).mean(axis=(2, 3))
    alike = 1 - mean_square / 2 >= MIN_CORRELATION
    # Resampling changes a photo evenly. A worker who moves before a fixed camera changes one spot.
    allowed = (MAX_PEAK * np.sqrt(mean_square)).clip(*LOCAL_CHANGE)
    return np.asarray((alike & (change.max(axis=(2, 3)) <= allowed)).any(axis=0))


def _sketches(thumbnails: Sequence[bytes]) -> Sketches:
    """(N, 8, 8), scaled so that a dot product is a correlation."""
    cells = thumbnail_pixels(thumbnails).reshape(-1, 8, SIDE // 8, 8, SIDE // 8).mean(axis=(2, 4))
    return standardised(cells) / np.float32(8)
