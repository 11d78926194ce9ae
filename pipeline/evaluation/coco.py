"""COCO truth and result files from any detector. Boxes are read as written, so image sizes are not needed."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, FailFast, Field

from pipeline.core.classes import ClassMap
from pipeline.core.detections import HEAD, UNSURE, Detections
from pipeline.core.errors import UserError
from pipeline.core.samples import Sample
from pipeline.core.settings.base import check_settings
from pipeline.core.settings.params import Params
from pipeline.evaluation.matching import crowd_of

MAX_BYTES = 512 * 2**20
MAX_BOXES = 30_000
"""On one image."""

Id = Annotated[str, AfterValidator(lambda text: text.removesuffix(".0"))]
"""7, 7.0 and "7" are one id: detectors that keep their output in one array write ids as floats."""
Corner = Annotated[float, Field(ge=-1e7, le=1e7)]
Side = Annotated[float, Field(ge=0, le=1e7)]


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, str_strip_whitespace=True)


class _Image(_Entry):
    id: Id
    plant: str | None = None
    camera: str | None = None
    group: str | None = None
    night: bool | None = None
    probability: float = Field(1, ge=1e-9, le=1)
    drill: bool = False


class _Category(_Entry):
    id: Id
    name: str


class _Box(_Entry):
    image_id: Id
    category_id: Id
    bbox: tuple[Corner, Corner, Side, Side]


class _Annotation(_Box):
    iscrowd: bool | None = False


class _Result(_Box):
    score: float = Field(ge=0, le=1)


class _Truth(_Entry):
    images: Annotated[list[_Image], FailFast()]
    categories: Annotated[list[_Category], FailFast()]
    annotations: Annotated[list[_Annotation], FailFast()]


class _Results(_Entry):
    annotations: Annotated[list[_Result], FailFast()]
    categories: Annotated[list[_Category], FailFast()] = Field(default_factory=list)


@dataclass(frozen=True)
class Comparison:
    """A truth file and result files, image by image."""

    samples: list[Sample]
    results: list[list[Detections]]
    classes: tuple[str, ...]
    """Ours that the truth has a name for, then any other that a detector reports."""
    ignored: dict[str, int]
    """True boxes of the remaining categories."""


def read_comparison(truth_path: Path, result_paths: Sequence[Path], params: Params) -> Comparison:
    """A result file is a list of boxes with the truth's category ids, or a COCO file with categories of its own."""
    content = _load(truth_path)
    if not isinstance(content, dict):
        raise UserError(f"{truth_path} is not COCO truth: an object with `images`, `categories` and `annotations`.")
    truth = check_settings(content, _Truth, str(truth_path))
    # COCO breaks ties of score by the order of image ids.
    images = sorted(truth.images, key=lambda image: (len(image.id), image.id))
    ids = _unique((image.id for image in images), "images", truth_path)
    names = _class_names(truth.categories, params, truth_path)
    if HEAD not in names.values():
        raise UserError(
            f"No category of {truth_path} ({', '.join(map(repr, names.values()))}) means a bare head. "
            f"Pass --params with a file that holds `aliases: {{ITS_NAME: {HEAD}}}`."
        )
    truths = _by_image(truth.annotations, ids, names, truth_path)

    results = []
    for path in result_paths:
        content = _load(path)
        found = check_settings(content if isinstance(content, dict) else {"annotations": content}, _Results, str(path))
        results.append(_by_image(found.annotations, ids, _class_names(found.categories, params, path) or names, path))

    reported = {label for result in results for on_image in result for label in on_image.labels.tolist()}
    scored = [*params.classes, *sorted(reported - {UNSURE})]
    classes = tuple(dict.fromkeys(name for name in scored if name in names.values()))
    labels = (names[box.category_id] for box in truth.annotations)
    ignored = Counter(label for label in labels if label not in (*classes, UNSURE))
    samples = [_sample(image, boxes, classes) for image, boxes in zip(images, truths, strict=True)]
    return Comparison(samples, results, classes, dict(ignored))


def _load(path: Path) -> object:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES // 2**20} MB; leave out the boxes that score under 0.01.")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}); export it again as COCO.") from None


def _unique(ids: Iterable[str], entries: str, path: Path) -> list[str]:
    counts = Counter(ids)
    for repeated, count in counts.most_common(1):
        if count > 1:
            raise UserError(f"{path}: {count} {entries} have the id {repeated}; give each its own.")
    return list(counts)


def _class_names(categories: Sequence[_Category], params: Params, path: Path) -> dict[str, str]:
    _unique((category.id for category in categories), "categories", path)
    ours = ClassMap((category.name for category in categories), params.classes, params.aliases)
    return {category.id: ours.get(category.name) or category.name for category in categories}


def _by_image(boxes: Sequence[_Box], ids: Sequence[str], names: dict[str, str], path: Path) -> list[Detections]:
    known, rows = set(ids), defaultdict(list)
    for box in boxes:
        if box.image_id not in known:
            raise UserError(f"{path} has a box on image {box.image_id}, which the truth does not list; use its ids.")
        if box.category_id not in names:
            listed = ", ".join(f"{number} ({name})" for number, name in names.items())
            raise UserError(f"{path} has a box of category {box.category_id}; renumber to match {listed}.")
        (left, top, width, height), label = box.bbox, names[box.category_id]
        if isinstance(box, _Annotation) and box.iscrowd and label != UNSURE:
            label = crowd_of(label)
        score = box.score if isinstance(box, _Result) else 1
        rows[box.image_id].append({"box": (left, top, left + width, top + height), "label": label, "score": score})
        if len(rows[box.image_id]) > MAX_BOXES:
            raise UserError(f"{path} has over {MAX_BOXES:,} boxes on image {box.image_id}; keep only the best.")
    return [Detections.from_rows(rows[image]) for image in ids]


def _sample(image: _Image, truth: Detections, classes: tuple[str, ...]) -> Sample:
    # Nothing says that a camera's frames are far apart in time, so without a group they count as one piece of evidence.
    group = image.group or (f"camera {image.camera}" if image.camera else f"image {image.id}")
    return Sample(
        frame=image.id,
        width=0,
        height=0,
        truth=truth,
        covers=classes,
        split="test",
        group=group,
        plant=image.plant,
        camera=image.camera,
        night=image.night,
        probability=image.probability,
        drill=image.drill,
    )
