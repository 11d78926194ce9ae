"""Images in memory are upright RGB, uint8, (height, width, 3)."""

import io
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from pipeline.core.errors import UserError

Pixels = NDArray[np.uint8]

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"})
MAX_PIXELS = 80_000_000


def decode_image(content: bytes) -> Pixels:
    """Read any common image as upright colour. Raises `UserError` with the cause; the caller adds the name."""
    return _upright(_load(content))


def admit_image(content: bytes) -> tuple[bytes, Pixels]:
    """Turn an outside image into the JPEG to store, and its pixels.

    A plain upright JPEG keeps its bytes. Anything else is converted here, once, so that browsers, training and
    exports cannot disagree about its orientation or colours.
    """
    image = _load(content)
    plain = image.format == "JPEG" and image.mode in ("RGB", "L")
    plain = plain and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    pixels = _upright(image)
    return (content if plain else encode_jpeg(pixels)), pixels


def encode_jpeg(pixels: Pixels, quality: int = 95) -> bytes:
    """Compress, by default with little visible loss."""
    _, buffer = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])
    return buffer.tobytes()


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """The one resampling of training and inference. Strong shrinking averages, or small heads would alias away."""
    if pixels.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if width * 2 <= pixels.shape[1] else cv2.INTER_LINEAR
    return cast(Pixels, cv2.resize(pixels, (width, height), interpolation=method))


def _load(content: bytes) -> Image.Image:
    too_large = f"more than {MAX_PIXELS // 10**6} megapixels; scale it down"
    try:
        image = Image.open(io.BytesIO(content), formats=["JPEG", "PNG", "BMP", "WEBP", "TIFF"])
        if image.width * image.height > MAX_PIXELS:
            raise UserError(too_large)
        image.load()
    except Image.DecompressionBombError:
        raise UserError(too_large) from None
    except UnidentifiedImageError:
        raise UserError("not a JPEG, PNG, BMP, WebP or TIFF image") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"a damaged image ({error}); copy it again") from None
    return image


def _upright(image: Image.Image) -> Pixels:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
