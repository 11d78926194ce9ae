"""CVAT for images: one XML file of images and their shapes, in pixels."""

import math
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.datasets.formats.folder import Folder, split_named
from pipeline.datasets.formats.source import Entry, Report, enclosing_box, in_pixels

_NO_REGION = ("tag", "points", "polyline", "skeleton")


def read_cvat(document: Element, file: Path, folder: Folder, report: Report) -> Iterator[Entry]:
    """Boxes, rotated boxes, polygons, ellipses and masks each give the upright box around them."""
    if document.find("track") is not None:
        raise UserError("a CVAT video export; export the task as `CVAT for images`, with its images")
    declared = [name.text or "" for name in document.iterfind("meta//labels/label/name")]
    names = tuple(dict.fromkeys(declared + [shape.get("label", "") for shape in document.iterfind("image/*")]))
    for image in document.iterfind("image"):
        with report.blaming(file, f"image {image.get('id')}"):
            name, split = image.attrib["name"], split_named(image.get("subset", ""))
            path = folder.claim(folder.named(name, file, split), name)
            shapes = [shape for shape in image if shape.tag not in _NO_REGION]
            boxes = Detections.of([_box(shape) for shape in shapes], [shape.attrib["label"] for shape in shapes])
            size = float(image.get("width", 0)), float(image.get("height", 0))
            yield Entry(image=path, boxes=in_pixels(boxes), names=names, size=size, split=split)


def _box(shape: Element) -> list[float]:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    if shape.tag == "polygon":
        return enclosing_box([[*map(float, point.split(","))] for point in shape.attrib["points"].split(";")])
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return [left, top, left + width, top + height]
    angle = math.radians(float(shape.get("rotation", 0)))  # about the centre
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        across, down = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    elif shape.tag == "box":
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        x, y, across, down = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
        across, down = across * cos + down * sin, across * sin + down * cos
    else:
        raise UserError(f"a {shape.tag} gives no box; redraw it as a rectangle")
    return [x - across, y - down, x + across, y + down]
