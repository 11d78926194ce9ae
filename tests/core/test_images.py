import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from pipeline.core.errors import UserError
from pipeline.core.images import admit_image, decode_image


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("image", "kind"),
    [
        (Image.new("L", (8, 6), 120), "PNG"),
        (Image.fromarray(np.full((6, 8), 120 * 257, dtype=np.uint16)), "PNG"),
        (Image.new("RGBA", (8, 6), (120, 120, 120, 255)), "PNG"),
        (Image.new("RGB", (8, 6), (120, 120, 120)).convert("CMYK"), "JPEG"),
    ],
    ids=["grey", "16-bit", "alpha", "CMYK"],
)
def test_any_mode_reads_as_colour(image, kind):
    pixels = decode_image(encoded(image, kind))
    assert pixels.shape == (6, 8, 3)
    assert np.allclose(pixels, 120, atol=2)


def test_a_rotated_jpeg_is_turned_once():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored, pixels = admit_image(encoded(Image.new("RGB", (40, 20)), "JPEG", exif=exif))
    assert pixels.shape == decode_image(stored).shape == (40, 20, 3)
    assert admit_image(stored)[0] == stored


def test_a_truncated_image_is_refused():
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), dtype=np.uint8))
    with pytest.raises(UserError, match="damaged"):
        decode_image(encoded(noise, "JPEG")[:900])


def test_a_huge_image_is_refused():
    with pytest.raises(UserError, match="megapixels"):
        decode_image(encoded(Image.new("1", (9000, 9000)), "PNG"))
