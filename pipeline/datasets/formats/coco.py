"""COCO: one JSON file of images, categories and boxes as x, y, width and height."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.datasets.formats.folder import Folder, split_in_name
from pipeline.datasets.formats.source import Entry, Report, enclosing_box, in_pixels


def read_coco(document: dict[str, Any], file: Path, folder: Folder, report: Report) -> Iterator[Entry]:
    """An image without annotations is a confirmed empty scene. Ids match whether written as numbers or text."""
    categories = {str(category["id"]): str(category["name"]) for category in document["categories"]}
    names, split = tuple(categories.values()), split_in_name(file)
    by_image = defaultdict(list)
    for annotation in document["annotations"]:
        by_image[str(annotation["image_id"])].append(annotation)
    ids = {str(image["id"]) for image in document["images"]}
    if len(ids) < len(document["images"]):
        raise UserError("two images share an id, so their boxes cannot be told apart; export it again")
    if strays := sorted(by_image.keys() - ids):
        report.problem(
            file, f"boxes of {len(strays)} image ids that it does not list, such as {strays[0]}, are skipped"
        )
    for image in document["images"]:
        with report.blaming(file, f"image {image['id']}"):
            path = folder.claim(folder.named(image["file_name"], file, split), image["file_name"])
            annotations = by_image[str(image["id"])]
            labels = [_label(annotation, categories) for annotation in annotations]
            yield Entry(
                image=path,
                boxes=in_pixels(Detections.of([_box(annotation) for annotation in annotations], labels)),
                names=tuple(map(str, image["covers"])) if "covers" in image else names,
                size=(float(image.get("width") or 0), float(image.get("height") or 0)),
                split=split,
                crowds=tuple(
                    index for index, annotation in enumerate(annotations) if int(annotation.get("iscrowd", 0))
                ),
            )


def _label(annotation: dict[str, Any], categories: dict[str, str]) -> str:
    if (category := str(annotation["category_id"])) not in categories:
        raise UserError(f"category {category} has no name; add it under `categories`")
    return categories[category]


def _box(annotation: dict[str, Any]) -> list[float]:
    if not annotation.get("bbox") and annotation.get("segmentation"):
        return enclosing_box([value for polygon in annotation["segmentation"] for value in polygon])
    x, y, width, height = map(float, annotation["bbox"])
    return [x, y, x + width, y + height]
