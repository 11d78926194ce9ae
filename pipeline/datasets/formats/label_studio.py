"""Label Studio's JSON and JSON-MIN exports: tasks, with regions in percentages."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from pipeline.core.errors import UserError
from pipeline.core.images import IMAGE_SUFFIXES
from pipeline.datasets.formats.folder import Folder
from pipeline.datasets.formats.photos import same_boxes
from pipeline.datasets.formats.source import Entry, Report, enclosing_box
from pipeline.labeling.regions import from_regions

Json = dict[str, Any]

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_UNREAD_SHAPES = ("brushlabels", "ellipselabels")


def read_label_studio(document: object, file: Path, folder: Folder, report: Report) -> Iterator[Entry]:
    """Yields nothing for any other JSON. Addresses are matched to local images and never fetched.

    Of several annotations, one marked as ground truth wins, and then the latest. Skips and drafts are no labels.
    """
    items = document if isinstance(document, list) else [document]
    for task in filter(None, map(_as_task, items)):
        with report.blaming(file, f"task {task.get('id')}"):
            image = _find_image(task["data"], file, folder)
            finished = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
            finished.sort(key=lambda one: (bool(one.get("ground_truth")), one.get("updated_at") or ""))
            if not finished:
                yield Entry(image=image)
                continue
            *others, results = (_as_rectangles(annotation["result"]) for annotation in finished)
            boxes = from_regions(results, 100, 100)
            if not all(same_boxes(boxes, from_regions(other, 100, 100)) for other in others):
                rule = "the ground truth, or else the latest, is kept"
                report.problem(file, f"task {task.get('id')}: its {len(finished)} annotations disagree; {rule}")
            if results and not any(result.get("type", "").endswith("labels") for result in results):
                raise UserError("it has answers but no labelled region, so it is not known to be an empty scene")
            yield Entry(image=image, boxes=partial(from_regions, results), names=tuple(boxes.labels.tolist()))


def _as_task(item: object) -> Json | None:
    if not isinstance(item, dict):
        return None
    if isinstance(item.get("data"), dict) and ("annotations" in item or "completions" in item):
        return {**item, "annotations": item.get("annotations", item.get("completions"))}
    if "annotation_id" not in item:
        return None
    # JSON-MIN lays the task's data and its regions side by side, and does not mark a skip.
    values = [value for field in item.values() if isinstance(field, list) for value in field if isinstance(value, dict)]
    results = [{"type": key, "value": value} for value in values for key in value if key.endswith("labels")]
    return {"id": item.get("id"), "data": item, "annotations": [{"result": results}] if results else []}


def _as_rectangles(results: list[Json]) -> list[Json]:
    converted = []
    for result in results:
        if result.get("type") in _UNREAD_SHAPES:
            raise UserError(f"a {result['type']} region gives no box; redraw it as a rectangle")
        value = result.get("value") or {}
        if "points" in value and (labels := value.get("polygonlabels") or value.get("labels")):
            left, top, right, bottom = enclosing_box(value["points"])
            box = {"x": left, "y": top, "width": right - left, "height": bottom - top, "rectanglelabels": labels}
            result = {"type": "rectanglelabels", "value": box}
        converted.append(result)
    return converted


def _find_image(data: Json, file: Path, folder: Folder) -> Path:
    """The key of the image is the project's choice, and its address need not end in a suffix."""
    texts = [value for value in data.values() if isinstance(value, str)]
    photos = (text for text in texts if any(suffix in text.lower() for suffix in IMAGE_SUFFIXES))
    if not (value := data.get("image") or next(photos, None)):
        raise UserError("its data names no image; export it from a project that labels images")
    address = urlsplit(value)
    reference = PurePosixPath(parse_qs(address.query).get("d", [unquote(address.path)])[0])
    spellings = (str(reference), value, _UPLOAD_PREFIX.sub("", reference.name))
    return folder.claim(next(filter(None, (folder.named(name, file) for name in spellings)), []), reference.name)
