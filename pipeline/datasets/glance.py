"""What an import keeps of a photo, to recognise its like later."""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, JpegImagePlugin

from pipeline.core.images import MAX_PIXELS, decode_image

SIDE = 32
_LEVELS = 6
_BLUE_STEPS = (100, 116, 124, 132, 144)
_RED_STEPS = (112, 124, 132, 140, 156)
"""Most of a photo is nearly grey, so the steps are finest there."""


@dataclass(frozen=True, slots=True)
class Glance:
    """The catalog stores `thumbnail` and `colours`, so their making must not change."""

    width: int
    height: int
    thumbnail: bytes
    """`SIDE` x `SIDE` grey pixels."""
    colours: bytes
    """The square root of each colour's share, from 0 to 255."""
    plain: bool
    """Whether it is a whole, upright JPEG, which can be stored as it is."""


def glance_at(content: bytes) -> Glance:
    """Look at an image, upright. Raises `UserError` if it is damaged."""
    # A plain JPEG decodes at an eighth of its size several times faster. All else, faults too, takes the usual way.
    with suppress(OSError, SyntaxError, ValueError):
        jpeg = JpegImagePlugin.JpegImageFile(io.BytesIO(content))
        width, height = jpeg.size
        upright = jpeg.getexif().get(ExifTags.Base.Orientation, 1) == 1
        if width * height <= MAX_PIXELS and upright and jpeg.mode in ("RGB", "L") and "mp" not in jpeg.info:
            draft = jpeg.draft("YCbCr", (2 * SIDE, 2 * SIDE))
            return Glance(width, height, *_shrink(jpeg, draft[1] if draft else None), plain=True)
    image = Image.fromarray(decode_image(content))
    return Glance(image.width, image.height, *_shrink(image, None), plain=False)


def thumbnail_pixels(thumbnails: Sequence[bytes]) -> NDArray[np.float32]:
    """(N, SIDE, SIDE)."""
    return np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, SIDE, SIDE).astype(np.float32)


def standardised(images: NDArray[np.float32]) -> NDArray[np.float32]:
    """(N, H, W), each with a mean of 0 and a standard deviation of 1."""
    centred = images - images.mean(axis=(1, 2), keepdims=True)
    return np.asarray(centred / (centred.std(axis=(1, 2), keepdims=True) + 1e-6), np.float32)


def _shrink(image: Image.Image, box: tuple[float, float, float, float] | None) -> tuple[bytes, bytes]:
    small = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box).convert("YCbCr")
    grey, blue, red = np.asarray(small).reshape(-1, 3).T
    level = grey.astype(np.intp) * _LEVELS // 256
    colour = (level * _LEVELS + np.digitize(blue, _BLUE_STEPS)) * _LEVELS + np.digitize(red, _RED_STEPS)
    shares = np.bincount(colour, minlength=_LEVELS**3) / SIDE**2
    return grey.tobytes(), (255 * np.sqrt(shares)).round().astype(np.uint8).tobytes()
