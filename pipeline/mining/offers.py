"""Frames from edge devices. They come out of the same budget as the harvest's own."""

from datetime import datetime, timedelta

from sqlalchemy import select

from pipeline.cameras.sources import CameraFrame
from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.images import admit_image
from pipeline.core.settings.cameras import Camera
from pipeline.core.splits import slot_is_drawn, split_of
from pipeline.inference.hardness import Hardness
from pipeline.mining.admission import Case, admit
from pipeline.mining.audit import even_chance, record_drawn, store_drawn
from pipeline.mining.rows import camera_named, group_of
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.cameras import HardCase

CLOCK_SLACK, MAX_AGE = timedelta(minutes=5), timedelta(days=30)
"""A wrong clock would put a frame into the wrong hour's split, and each day it names would bring a new budget."""


def offer(
    store: Store,
    *,
    camera: str,
    captured_at: datetime,
    jpeg: bytes,
    hardness: float,
    reason: str,
    predictions: Detections,
    model: str,
) -> bool:
    """Whether the frame now waits for budget. One from a val or test hour never does, since a model chose it."""
    site = store.workspace.site
    source = camera_named(site, camera)
    frame, verdict = _read(source, captured_at, jpeg), Hardness(hardness, reason)
    wanted = source.enabled and site.harvest.min_hardness <= hardness <= 1
    if not wanted or split_of(group_of(source, captured_at)) != "train":
        return False
    case = Case.of(site, source, frame, verdict, model=model, predictions=predictions, subjects=predictions.boxes)
    with store.write() as session:
        admit(session, site, source, [case])
        return session.scalar(select(HardCase.id).where(HardCase.id == case.row["id"])) is not None


def offer_audit(store: Store, *, camera: str, captured_at: datetime, jpeg: bytes) -> bool:
    """Whether the first frame of a slot was kept. The hub repeats the device's draw, at `even_chance`."""
    site = store.workspace.site
    source = camera_named(site, camera)
    frame, chance = _read(source, captured_at, jpeg), even_chance(site, source)
    drawn = split_of(group_of(source, captured_at)) != "train" and slot_is_drawn(camera, captured_at, chance)
    if not (source.enabled and drawn and (row := store_drawn(store, source, frame, chance))):
        return False
    with store.write() as session:
        return record_drawn(session, site, source, row)


def _read(camera: Camera, moment: datetime, jpeg: bytes) -> CameraFrame:
    if not now() - MAX_AGE <= moment <= now() + CLOCK_SLACK:
        cause = f"is in the future or over {MAX_AGE.days} days old"
        raise UserError(f"A frame of {camera.name} from {moment:%Y-%m-%d %H:%M %Z} {cause}. Check the device's clock.")
    jpeg, pixels = admit_image(jpeg)
    return CameraFrame(pixels, moment, 0, camera.name, jpeg, camera.masks)  # the device's masks may be out of date
