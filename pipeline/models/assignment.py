"""Which locations answer for which true box. A batch goes at once, since a GPU pays for each call, not its size."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torchvision.ops import box_iou

POSITIVES_PER_BOX = 7
RADIUS = 2.5
"""In strides from the box's centre."""
NO_CLASS = -1


class PictureTruth(NamedTuple):
    """The truth on one training picture."""

    boxes: ArrayLike = ()
    classes: Sequence[int] = ()
    ignored: ArrayLike = ()
    """Regions where finding something is not an error."""
    excused: Sequence[Sequence[bool]] = ()
    """For each region, the classes that it excuses."""


class Targets(NamedTuple):
    """The truth on B pictures, padded to the same N boxes and K ignored regions."""

    boxes: Tensor
    """(B, N, 4)."""
    classes: Tensor
    """(B, N) indices; `NO_CLASS` in the padding."""
    ignored: Tensor
    """(B, K, 4)."""
    excused: Tensor
    """(B, K, classes) booleans."""

    @classmethod
    def of(cls, pictures: Sequence[PictureTruth], classes: int) -> Self:
        """N is at least 1, so that a batch of empty scenes needs no case of its own."""

        def padded(rows: Sequence[ArrayLike], filler: np.ndarray) -> Tensor:
            arrays = [np.reshape(own, (-1, *filler.shape)) for own in rows]
            stacked = np.full((len(rows), max(1, *map(len, arrays)), *filler.shape), filler)
            for place, own in zip(stacked, arrays, strict=True):
                place[: len(own)] = own
            return torch.from_numpy(stacked)

        box = np.array([0, 0, 1, 1], np.float32)
        return cls(*map(padded, zip(*pictures, strict=True), [box, np.array(NO_CLASS), box, np.zeros(classes, bool)]))

    @property
    def real(self) -> Tensor:
        """(B, N, 1) booleans: false in the padding."""
        return (self.classes != NO_CLASS)[..., None]

    def owned_by(self, owner: Tensor) -> tuple[Tensor, Tensor]:
        """The box and the class at each of the (B, A) indices into N."""
        return self.boxes.take_along_dim(owner[..., None], 1), self.classes.gather(1, owner)


class Assignment(NamedTuple):
    """For the A locations of B pictures."""

    quality: Tensor
    """(B, A, classes): the score that each location should give. 0 on the background."""
    boxes: Tensor
    """(B, A, 4), meaningful where the quality is above 0."""
    counted: Tensor
    """(B, A, classes) booleans."""


@torch.no_grad()
def assign(logits: Tensor, boxes: Tensor, anchors: Tensor, targets: Targets) -> Assignment:
    """Give each true box the nearby locations that already predict it best (task-aligned assignment)."""
    (x, y, strides), truth = anchors.T, targets.boxes[..., None, :]
    across, down = ((truth[..., 0] + truth[..., 2]) / 2 - x).abs(), ((truth[..., 1] + truth[..., 3]) / 2 - y).abs()
    near = _contains(targets.boxes, anchors) & (torch.maximum(across, down) < RADIUS * strides)
    near.scatter_(2, (across + down).argmin(2, keepdim=True), True)  # a tiny box may hold no location
    near &= targets.real
    iou = box_iou(targets.boxes, boxes).clamp(min=1e-2) * near
    scores = logits.sigmoid().clamp(min=1e-6).sqrt().mT.take_along_dim(targets.classes.clamp(min=0)[..., None], 1)
    fit = scores * iou**4
    chosen = torch.zeros_like(near).scatter_(2, fit.topk(POSITIVES_PER_BOX).indices, True) & near
    owner = (iou * chosen).max(1).indices
    chosen &= owner[:, None] == torch.arange(chosen.shape[1], device=owner.device)[:, None]

    # The best location of each box aims at the best IoU that any of them reaches; the others at less.
    fit = fit * chosen
    aim = fit / fit.amax(2, keepdim=True).clamp(min=1e-20) * (iou * chosen).amax(2, keepdim=True)
    true_boxes, classes = targets.owned_by(owner)
    quality = torch.zeros_like(logits).scatter_(2, classes.clamp(min=0)[..., None], aim.amax(1)[..., None])
    return Assignment(quality, true_boxes, counted_classes(targets, anchors) | (quality > 0))


def counted_classes(targets: Targets, anchors: Tensor) -> Tensor:
    """(B, A, classes) booleans: whether no ignored region excuses a class at a location."""
    return _contains(targets.ignored, anchors).float().mT @ targets.excused.float() == 0


def _contains(boxes: Tensor, anchors: Tensor) -> Tensor:
    (left, top, right, bottom), x, y = boxes[..., None].unbind(-2), anchors[:, 0], anchors[:, 1]
    return (x >= left) & (x <= right) & (y >= top) & (y <= bottom)
