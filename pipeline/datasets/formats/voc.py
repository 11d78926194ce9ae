"""Pascal VOC: an XML file for each image, with corners in pixels."""

from pathlib import Path
from xml.etree.ElementTree import Element

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.datasets.formats.folder import Folder
from pipeline.datasets.formats.source import Entry, in_pixels

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(document: Element, file: Path, folder: Folder) -> Entry:
    """The file's own name finds its image. `<filename>` goes stale when files are renamed, so it comes second."""
    written = (document.findtext("filename") or "").strip()
    candidates = folder.namesakes(file)
    if len(candidates) > 1:
        candidates = [image for image in candidates if image.name == written] or candidates
    elif not candidates:
        candidates = [image for image in folder.named(written, file) if not _has_own_file(image, file)]
    image = folder.claim(candidates, file.stem)
    boxes, labels = [], []
    for number, thing in enumerate(document.findall("object"), 1):
        corners = [thing.findtext(f"bndbox/{corner}", "") for corner in CORNERS]
        try:
            boxes.append([float(corner) for corner in corners])
        except ValueError:
            raise UserError(f"object {number} needs numbers in {', '.join(CORNERS)}, and has {corners}") from None
        labels.append(thing.findtext("name", "").strip())
    width, height = (float(document.findtext(f"size/{side}", "").strip() or 0) for side in ("width", "height"))
    return Entry(image=image, boxes=in_pixels(Detections.of(boxes, labels)), names=tuple(labels), size=(width, height))


def _has_own_file(image: Path, file: Path) -> bool:
    return file.with_stem(image.stem).exists()
