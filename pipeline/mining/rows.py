"""What the catalog records of any frame from a plant."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pipeline.cameras.scenes import is_grey
from pipeline.cameras.sources import CameraFrame
from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes
from pipeline.core.images import encode_jpeg
from pipeline.core.settings.cameras import Camera
from pipeline.core.settings.site import Site
from pipeline.core.splits import hour_group

DAYTIME = range(6, 19)

Row = dict[str, Any]


def camera_named(site: Site, name: str) -> Camera:
    """A camera of the inventory, enabled or not."""
    for camera in site.cameras:
        if camera.name == name:
            return camera
    raise UserError(f"No camera is named {name!r}. See `helmetloop cameras list`.")


def area_of(camera: Camera) -> str:
    """A camera without an area is one of its own."""
    return camera.area or camera.name


def group_of(camera: Camera, moment: datetime) -> str:
    """The group of a frame that is no drill's."""
    return hour_group(camera.plant, area_of(camera), moment)


def is_late(site: Site, plant: str, moment: datetime) -> bool:
    """Whether it is night by the plant's clock."""
    return moment.astimezone(ZoneInfo(site.plants[plant].timezone)).hour not in DAYTIME


def describe(site: Site, plant: str, frame: CameraFrame) -> Row:
    """The `jpeg` to store, and the columns that follow from the picture and its time."""
    jpeg = frame.jpeg or encode_jpeg(frame.pixels)
    return {
        "id": hash_bytes(jpeg),
        "jpeg": jpeg,
        "width": frame.pixels.shape[1],
        "height": frame.pixels.shape[0],
        "plant": plant,
        "captured_at": frame.captured_at,
        "night": is_late(site, plant, frame.captured_at) or is_grey(frame.pixels),
    }
