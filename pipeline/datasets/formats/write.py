"""Writing labels as COCO, YOLO or Pascal VOC. Each writer expects the images at `image_path`."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import yaml

from pipeline.core.detections import HEAD, UNSURE
from pipeline.core.samples import Sample
from pipeline.datasets.formats.voc import CORNERS


def image_path(sample: Sample) -> str:
    """Where a frame lies in an export."""
    return f"images/{sample.split}/{sample.frame}.jpg"


def write_coco(samples: Sequence[Sample], classes: Sequence[str], folder: Path) -> None:
    """`annotations.json`. An `unsure` box becomes a crowd of heads, which COCO's scoring ignores."""
    ids = {name: number for number, name in enumerate((name for name in classes if name != UNSURE), 1)}
    images, annotations = [], list[dict[str, object]]()
    for number, sample in enumerate(samples, 1):
        keys = ("width", "height", "covers", "split", "group", "plant", "camera", "night", "probability", "drill")
        known = {key: value for key in keys if (value := getattr(sample, key)) is not None}
        images.append({"id": number, "file_name": image_path(sample), **known})
        for row in sample.truth.to_rows():
            left, top, right, bottom = row["box"]
            width, height = round(right - left, 2), round(bottom - top, 2)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": ids.get(row["label"], ids[HEAD]),
                    "bbox": [left, top, width, height],
                    "area": round(width * height, 2),
                    "iscrowd": int(row["label"] == UNSURE),
                }
            )
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    document = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    _write(folder / "annotations.json", json.dumps(document))


def write_yolo(samples: Sequence[Sample], classes: Sequence[str], folder: Path) -> None:
    """`labels/SPLIT/FRAME.txt` and `data.yaml`."""
    for sample in samples:
        lines = []
        for row in sample.truth.to_rows():
            left, right = (x / sample.width for x in row["box"][::2])
            top, bottom = (y / sample.height for y in row["box"][1::2])
            values = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
            lines.append(f"{classes.index(row['label'])} {' '.join(f'{value:.7f}' for value in values)}\n")
        _write(folder / "labels" / sample.split / f"{sample.frame}.txt", "".join(lines))
    splits: dict[str, str] = {sample.split: f"images/{sample.split}" for sample in samples}
    _write(folder / "data.yaml", yaml.safe_dump({**splits, "nc": len(classes), "names": list(classes)}))


def write_voc(samples: Sequence[Sample], classes: Sequence[str], folder: Path) -> None:
    """`annotations/SPLIT/FRAME.xml` and `labelmap.txt`. Corners are whole pixels, as most VOC readers demand."""
    for sample in samples:
        document = Element("annotation")
        _add(document, folder=f"images/{sample.split}", filename=f"{sample.frame}.jpg")
        _add(SubElement(document, "size"), width=sample.width, height=sample.height, depth=3)
        for row in sample.truth.to_rows():
            left, top, right, bottom = map(round, row["box"])
            left, top = min(left, sample.width - 1), min(top, sample.height - 1)
            corners = left, top, max(right, left + 1), max(bottom, top + 1)  # rounding must not flatten a box
            _add(thing := SubElement(document, "object"), name=row["label"], difficult=int(row["label"] == UNSURE))
            _add(SubElement(thing, "bndbox"), **dict(zip(CORNERS, corners, strict=True)))
        indent(document)
        _write(folder / "annotations" / sample.split / f"{sample.frame}.xml", tostring(document, "unicode"))
    _write(folder / "labelmap.txt", "".join(f"{name}:::\n" for name in classes))


WRITERS: dict[str, Callable[[Sequence[Sample], Sequence[str], Path], None]] = {
    "coco": write_coco,
    "yolo": write_yolo,
    "voc": write_voc,
}


def _add(parent: Element, **children: object) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
