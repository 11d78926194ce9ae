"""How far boxes are from the true ones. All take two (N, 4) xyxy tensors and give (N,)."""

from collections.abc import Callable

import torch
from torch import Tensor
from torchvision.ops import complete_box_iou_loss, generalized_box_iou_loss


def circumcircle_loss(boxes: Tensor, truth: Tensor) -> Tensor:
    """CRD. The first term is 0 only if the box holds the true one, and the second only if their diagonals are equal."""
    enclosing = torch.maximum(boxes[:, 2:], truth[:, 2:]) - torch.minimum(boxes[:, :2], truth[:, :2])
    own, true, whole = (sides.norm(dim=1) for sides in (_sides(boxes), _sides(truth), enclosing))
    loss: Tensor = 1 - (own / whole).square() + (own - true).abs() / whole
    return loss


def squared_error(boxes: Tensor, truth: Tensor, strides: Tensor) -> Tensor:
    """YOLOv3's: of the centre in cells, and of the sides' logarithms. `strides` is (N, 1)."""
    shift = (boxes[:, :2] + boxes[:, 2:] - truth[:, :2] - truth[:, 2:]) / 2 / strides
    return torch.cat([shift, (_sides(boxes).clamp(min=1e-3) / _sides(truth)).log()], 1).square().sum(1)


def misfit(kind: str, boxes: Tensor, truth: Tensor, strides: Tensor) -> Tensor:
    """The loss that `train.box_loss` names."""
    return squared_error(boxes, truth, strides) if kind == "mse" else _SCALE_FREE[kind](boxes, truth)


def _sides(boxes: Tensor) -> Tensor:
    return boxes[:, 2:] - boxes[:, :2]


_SCALE_FREE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "giou": generalized_box_iou_loss,
    "ciou": complete_box_iou_loss,
    "crd": circumcircle_loss,
}
