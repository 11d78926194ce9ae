"""From a frame to a network's input, and from its outputs back to boxes on the frame."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.core.detections import Detections, box_area
from pipeline.core.images import Pixels, resize
from pipeline.core.settings.training import Preprocessing
from pipeline.inference.tiles import OVERLAP, plan_tiles, uncut

STRIDE = 32
PADDING = 114
MIN_SCORE = 0.01
MAX_CANDIDATES = 1000

Outputs = tuple[NDArray[np.float32], NDArray[np.float32]]
Network = Callable[[Pixels], Outputs]
"""Maps an image whose sides are multiples of `STRIDE` to boxes (A, 4) and scores (A, classes)."""


def fit(pixels: Pixels, preprocessing: Preprocessing) -> Pixels:
    """The frame at the scale that the network sees. Its shape is kept, and it is never enlarged."""
    height, width = pixels.shape[:2]
    shrink = min(1.0, preprocessing.size / max(height, width))
    return resize(pixels, max(1, round(width * shrink)), max(1, round(height * shrink)))


def find_candidates(
    network: Network, pixels: Pixels, classes: Sequence[str], preprocessing: Preprocessing, floor: float = MIN_SCORE
) -> Detections:
    """The best boxes before NMS, in the frame's own pixels. Each location offers only its likeliest class."""
    height, width = pixels.shape[:2]
    fitted = fit(pixels, preprocessing)
    rows, columns = fitted.shape[:2]
    if preprocessing.tile and max(rows, columns) > preprocessing.tile:
        boxes, scores = _run_tiled(network, fitted, preprocessing.tile)
    else:
        boxes, scores = _run_padded(network, fitted)

    best = scores.max(axis=1).astype(np.float64)
    chosen = np.flatnonzero(best >= floor)
    chosen = chosen[np.argsort(-best[chosen], kind="stable")[:MAX_CANDIDATES]]
    corners = (boxes[chosen] * np.tile([width / columns, height / rows], 2)).clip(0, [width, height] * 2)
    found = Detections.of(corners, np.asarray(classes)[scores[chosen].argmax(axis=1)], best[chosen])
    return found[box_area(found.boxes) > 0]


def _run_padded(network: Network, image: Pixels) -> Outputs:
    rows, columns = image.shape[:2]
    padded = np.full((rows + -rows % STRIDE, columns + -columns % STRIDE, 3), PADDING, dtype=np.uint8)
    padded[:rows, :columns] = image
    return network(padded)


def _run_tiled(network: Network, image: Pixels, side: int) -> Outputs:
    """What the tiles see whole, and the large boxes of one shrunken view, which the tiles may have cut."""
    rows, columns = image.shape[:2]
    view = fit(image, Preprocessing(size=side))
    boxes, scores = _run_padded(network, view)
    boxes = boxes * np.tile([columns / view.shape[1], rows / view.shape[0]], 2)
    large = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) > 0.75 * OVERLAP
    all_boxes, all_scores = [boxes[large]], [scores[large]]
    for tile in plan_tiles(columns, rows, side, STRIDE):
        left, top, right, bottom = tile
        boxes, scores = _run_padded(network, image[top:bottom, left:right])
        boxes = boxes + np.array([left, top, left, top])
        whole = uncut(boxes, tile, columns, rows)
        all_boxes.append(boxes[whole])
        all_scores.append(scores[whole])
    return np.concatenate(all_boxes), np.concatenate(all_scores)
