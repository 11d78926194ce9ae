"""Small made-up photos, and labelled folders of them."""

import io

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 200, 100
ROW = "0 0.25 0.5 0.1 0.4\n"
BOX = [40, 30, 60, 70]
"""`ROW` in pixels."""


def photo(seed, size=(WIDTH, HEIGHT)):
    """Soft blotches of colour, unlike those of any other seed."""
    cells = np.random.default_rng(seed).integers(0, 256, (8, 12, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


def encoded(image, kind="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def write_files(root, files):
    """Write text, bytes or an image under each name. A whole number stands for the photo of that seed."""
    for name, content in files.items():
        content = photo(content) if isinstance(content, int) else content
        content = encoded(content) if isinstance(content, Image.Image) else content
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def yolo_folder(root, images, row=ROW, names="[head, helmet]"):
    """A YOLO set in which each of `images`, by path without a suffix, has the same rows."""
    files = {"data.yaml": f"names: {names}\n"}
    for name, image in images.items():
        files |= {f"images/{name}.jpg": image, f"labels/{name}.txt": row}
    return write_files(root, files)


def contents(folder):
    """Every file under a folder, by its path there."""
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
