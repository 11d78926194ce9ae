"""Running the matcher, which tells whether a picture of a worker and a clip show the same person."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray
from pydantic import Field

from pipeline.core.detections import Floats, box_area, box_intersection
from pipeline.core.images import Pixels, resize
from pipeline.core.settings.base import Settings

CROP_WIDTH, CROP_HEIGHT = 32, 96
CLIP_LENGTH = 5
# In heights of the head's box, which a turned face changes less than its width.
BODY_WIDTH, BODY_HEIGHT = 2.2, 6.0
MAX_OVERLAP = 0.3
LIMITS_KEY = "limits"


class Limits(Settings):
    """Cosine similarities, from people known to differ. They are stored in the ONNX file's metadata."""

    match: float = Field(description="From here on it is the same person.")
    lookalike: float = Field(description="From here on it might be.")


@dataclass(frozen=True, eq=False)
class Embedding:
    """Unit vectors for a clip's last picture and for the whole clip."""

    image: NDArray[np.float32]
    video: NDArray[np.float32]

    def found_in(self, other: "Embedding") -> float:
        """The similarity of this picture to the other's clip, from -1 to 1."""
        return float(self.image @ other.video)


class Matcher:
    """A loaded `matcher.onnx`. Several threads may share one."""

    def __init__(self, network: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
        self.limits = Limits.model_validate_json(self._session.get_modelmeta().custom_metadata_map[LIMITS_KEY])

    def embed(self, clip: Pixels) -> Embedding:
        """`clip` is (T, height, width, 3): a worker's crops, oldest first."""
        image, video = self._session.run(["image", "video"], {"clips": clip[None]})
        return Embedding(image[0], video[0])


def body_box(head: Floats) -> Floats:
    """Where a standing person with this head is. It may reach beyond the frame."""
    centre, top, size = (head[0] + head[2]) / 2, head[1], head[3] - head[1]
    return np.array([centre - BODY_WIDTH * size / 2, top, centre + BODY_WIDTH * size / 2, top + BODY_HEIGHT * size])


def crop_body(pixels: Pixels, head: Floats) -> Pixels:
    """The worker at the matcher's size. Beyond the frame, its last row or column is repeated."""
    height, width = pixels.shape[:2]
    body = body_box(head)
    left, top = np.floor(body[:2]).clip(0, [width - 1, height - 1]).astype(int)
    right, bottom = np.ceil(body[2:]).clip([left + 1, top + 1], [width, height]).astype(int)
    scale = np.array([CROP_WIDTH, CROP_HEIGHT]) / np.maximum(body[2:] - body[:2], 1)
    x, y = ((np.array([left, top]) - body[:2]) * scale).clip(0, [CROP_WIDTH - 1, CROP_HEIGHT - 1]).astype(int)
    size = (np.array([right - left, bottom - top]) * scale).round().clip(1, [CROP_WIDTH - x, CROP_HEIGHT - y])
    columns, rows = size.astype(int)
    visible = resize(pixels[top:bottom, left:right], columns, rows)
    return cast(
        Pixels,
        cv2.copyMakeBorder(visible, y, CROP_HEIGHT - y - rows, x, CROP_WIDTH - x - columns, cv2.BORDER_REPLICATE),
    )


def in_plain_view(pixels: Pixels, heads: Sequence[Floats]) -> list[bool]:
    """For everyone in a frame: whether it shows them down to the waist, with nobody else mixed into their crop."""
    bodies = np.array([body_box(head) for head in heads]).reshape(-1, 4)
    shared = box_intersection(bodies, bodies)
    np.fill_diagonal(shared, 0)
    alone = shared.sum(axis=1) <= MAX_OVERLAP * box_area(bodies)
    waists = (bodies[:, 1] + bodies[:, 3]) / 2
    return list(map(bool, alone & (waists <= pixels.shape[0])))
