"""A labelled frame, as training and evaluation see it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.images import Pixels, decode_image
from pipeline.core.splits import Split, unit_hash


@dataclass(frozen=True, slots=True)
class Location:
    """Where an encoded image lies: a whole file, or a stretch of a shard."""

    path: Path
    offset: int = 0
    size: int = -1

    def read(self) -> bytes:
        """The encoded image."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    """Pixels stay on disk until asked for, so memory does not grow with a dataset."""

    frame: str
    """The content hash, or the image id where only a COCO file is known."""
    width: int
    height: int
    truth: Detections
    covers: tuple[str, ...]
    """The classes that were looked for. The frame says nothing about any other."""
    split: Split
    group: str
    plant: str | None = None
    camera: str | None = None
    night: bool | None = None
    probability: float = 1.0
    """The chance that the audit drew this frame. Scores weigh it by the inverse."""
    drill: bool = False
    """Staged or picked for its bare heads, so it says nothing about how often anything happens."""
    model_labelled: bool = False
    """A teacher drew its boxes, and no person checked them."""
    location: Location | None = None

    def __post_init__(self) -> None:
        if self.model_labelled and self.split != "train":
            raise ValueError(f"Frame {self.frame} is model-labelled, so it cannot be in {self.split}.")

    def pixels(self) -> Pixels:
        """Decode the frame."""
        if self.location is None:
            raise UserError(f"Frame {self.frame} has labels but no image; import it with its image.")
        return decode_image(self.location.read())


def draw_from(samples: Iterable[Sample], split: Split, count: int) -> list[Sample]:
    """At most `count` of a split's frames, at random, but the same ones on every machine and every rerun."""
    return sorted((s for s in samples if s.split == split), key=lambda sample: unit_hash(sample.frame))[:count]
