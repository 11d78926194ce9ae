"""Near-duplicate photos: resized, recompressed or mirrored copies, and frames between which nothing moved."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, JpegImagePlugin

from pipeline.core.images import MAX_PIXELS, decode_image
from pipeline.core.splits import Split, split_of

SIDE = 32
MIN_CORRELATION = 0.95
LOCAL_CHANGE = (0.4, 1.25)
"""What one spot may always, and may never, differ by, in standard deviations of a thumbnail."""
MAX_PEAK = 10
"""Between those, by how much it may exceed the typical difference."""
_CANDIDATES = 16
_BLOCK = 256
_SPLIT_ORDER: tuple[Split, ...] = ("train", "val", "test")


@dataclass(frozen=True, slots=True)
class Glance:
    """What can be known of an image without decoding it in full."""

    width: int
    height: int
    thumbnail: bytes
    """`SIDE` x `SIDE` grey pixels. The catalog stores them, so their making must not change."""


def glance_at(content: bytes) -> Glance:
    """The upright size and thumbnail of an image. Raises `UserError` if it is damaged."""
    # A plain JPEG decodes at an eighth of its size several times faster. All else, faults too, takes the usual way.
    with suppress(OSError, SyntaxError, ValueError):
        jpeg = JpegImagePlugin.JpegImageFile(io.BytesIO(content))
        width, height = jpeg.size
        if width * height <= MAX_PIXELS and jpeg.getexif().get(ExifTags.Base.Orientation, 1) == 1:
            draft = jpeg.draft("L", (2 * SIDE, 2 * SIDE))
            return Glance(width, height, _thumbnail(jpeg, draft[1] if draft else None))
    image = Image.fromarray(decode_image(content))
    return Glance(image.width, image.height, _thumbnail(image, None))


@dataclass(slots=True)
class Placement:
    """A photo's group and split. `place` fills in what is None."""

    frame: str
    thumbnail: bytes
    split: Split | None = None
    group: str | None = None
    twin: str | None = None
    """A near-duplicate in an earlier split. It keeps this photo out of evaluation."""


def place(known: Sequence[Placement], new: Sequence[Placement]) -> None:
    """Give each new photo its twins' group and, unless its source chose one, their split.

    Where twins end up in several splits, all but those of the earliest get a `twin`, known photos included.
    """
    photos = [*known, *new]
    for members in _families(photos, len(known)):
        placed = [photo for photo in members if photo.split]
        first = min(placed, key=lambda photo: _SPLIT_ORDER.index(photo.split or "train"), default=members[0])
        names = (photo.group for photo in (first, *members) if photo.group)
        group = next(names, f"photo/{min(photo.frame for photo in members)[:16]}")
        split = first.split or split_of(group)
        for photo in members:
            photo.group, photo.split = photo.group or group, photo.split or split
            if photo.split != split:
                photo.twin = photo.twin or first.frame


def _families(photos: Sequence[Placement], start: int) -> list[list[Placement]]:
    """The sets that twins, shared groups and earlier findings link, however indirectly."""
    parents = list(range(len(photos)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    position = {photo.frame: index for index, photo in enumerate(photos)}
    leader: dict[str, int] = {}
    links = [(index, leader.setdefault(photo.group, index)) for index, photo in enumerate(photos) if photo.group]
    links += [(index, position[photo.twin]) for index, photo in enumerate(photos) if photo.twin in position]
    for one, other in (*links, *_twin_pairs([photo.thumbnail for photo in photos], start)):
        parents[root(one)] = root(other)
    families = defaultdict(list)
    for index, photo in enumerate(photos):
        families[root(index)].append(photo)
    return list(families.values())


def _twin_pairs(thumbnails: Sequence[bytes], start: int) -> Iterator[tuple[int, int]]:
    """Link each photo from `start` on to earlier ones. Coarse sketches shortlist, and thumbnails decide."""
    if start >= len(thumbnails):
        return
    blocks = range(0, len(thumbnails), _BLOCK)
    sketches = np.concatenate([_sketches(thumbnails[first : first + _BLOCK]) for first in blocks])
    plain, mirrored = sketches.reshape(-1, 64), sketches[:, :, ::-1].reshape(-1, 64)
    for first in range(start, len(thumbnails), _BLOCK):
        end = first + _BLOCK
        likeness = np.maximum(plain[first:end] @ plain[:end].T, mirrored[first:end] @ plain[:end].T)
        for index, row in enumerate(likeness, first):
            near = np.flatnonzero(row[:index] >= MIN_CORRELATION)
            if len(near) > _CANDIDATES:  # a fixed camera's frames are all alike from afar
                near = near[np.argpartition(row[near], -_CANDIDATES)[-_CANDIDATES:]]
            if len(near):
                same = _are_twins(thumbnails[index], [thumbnails[other] for other in near.tolist()])
                yield from ((index, int(other)) for other in near[same])


def _are_twins(thumbnail: bytes, others: Sequence[bytes]) -> NDArray[np.bool_]:
    one = _standardised(_pixels([thumbnail]))
    views = np.stack([one, one[:, :, ::-1]])
    theirs = _standardised(_pixels(others))
    alike = (views * theirs).mean(axis=(2, 3)) >= MIN_CORRELATION
    # Resampling changes a photo evenly. A worker who moves before a fixed camera changes one spot.
    change = np.abs(views - theirs)
    allowed = (MAX_PEAK * np.sqrt(np.square(change).mean(axis=(2, 3)))).clip(*LOCAL_CHANGE)
    return np.asarray((alike & (change.max(axis=(2, 3)) <= allowed)).any(axis=0))


def _sketches(thumbnails: Sequence[bytes]) -> NDArray[np.float32]:
    """(N, 8, 8), scaled so that a dot product is a correlation."""
    cells = _pixels(thumbnails).reshape(-1, 8, SIDE // 8, 8, SIDE // 8).mean(axis=(2, 4))
    return _standardised(cells) / np.float32(8)


def _pixels(thumbnails: Sequence[bytes]) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, SIDE, SIDE).astype(np.float32)


def _standardised(images: NDArray[np.float32]) -> NDArray[np.float32]:
    centred = images - images.mean(axis=(1, 2), keepdims=True)
    return np.asarray(centred / (centred.std(axis=(1, 2), keepdims=True) + 1e-6), np.float32)


def _thumbnail(image: Image.Image, box: tuple[float, float, float, float] | None) -> bytes:
    return image.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR, box).tobytes()
