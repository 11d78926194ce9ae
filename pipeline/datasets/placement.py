"""The group and split of imported photos."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.core.splits import Split, split_of
from pipeline.datasets.shots import Still, shot_pairs
from pipeline.datasets.twins import twin_pairs

SPLIT_ORDER: tuple[Split, ...] = ("train", "val", "test")


@dataclass(slots=True)
class Placement:
    """A photo's group and split. `place` fills in what is None."""

    frame: str
    name: str
    """Its path in its source."""
    thumbnail: bytes
    colours: bytes | None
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
        first = min(placed, key=lambda photo: SPLIT_ORDER.index(photo.split or "train"), default=members[0])
        names = (photo.group for photo in (first, *members) if photo.group)
        group = next(names, f"photo/{min(photo.frame for photo in members)[:16]}")
        split = first.split or split_of(group)
        for photo in members:
            photo.group, photo.split = photo.group or group, photo.split or split
            if photo.split != split:
                photo.twin = photo.twin or first.frame


def _families(photos: Sequence[Placement], start: int) -> list[list[Placement]]:
    """The sets that twins, shots, shared groups and earlier findings link, however indirectly."""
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
    links += twin_pairs([photo.thumbnail for photo in photos], start)
    stills = {index: Still(p.name, p.thumbnail, p.colours) for index, p in enumerate(photos) if p.colours}
    links += shot_pairs(stills, start)
    for one, other in links:
        parents[root(one)] = root(other)
    families = defaultdict(list)
    for index, photo in enumerate(photos):
        families[root(index)].append(photo)
    return list(families.values())
