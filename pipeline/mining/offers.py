"""Hard cases from edge devices. They compete with the harvest's own, for the same budget."""

from datetime import datetime, timedelta

import numpy as np
from sqlalchemy import select

from pipeline.cameras.sources import CameraFrame
from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.images import admit_image
from pipeline.core.splits import split_of
from pipeline.inference.hardness import Hardness
from pipeline.mining.admission import Case, admit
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
    if not now() - MAX_AGE <= captured_at <= now() + CLOCK_SLACK:
        cause = f"is in the future or over {MAX_AGE.days} days old"
        raise UserError(f"A frame of {camera} from {captured_at:%Y-%m-%d %H:%M %Z} {cause}. Check the device's clock.")
    wanted = source.enabled and site.harvest.min_hardness <= hardness <= 1
    if not wanted or split_of(group_of(source, captured_at)) != "train":
        return False
    jpeg, pixels = admit_image(jpeg)
    frame = CameraFrame(pixels, captured_at, 0, camera, jpeg, source.masks)  # the device's masks may be out of date
    subjects = np.nan_to_num(predictions.boxes)
    case = Case.of(
        site, source, frame, Hardness(hardness, reason), model=model, predictions=predictions, subjects=subjects
    )
    with store.write() as session:
        admit(session, site, source, [case])
        return session.scalar(select(HardCase.id).where(HardCase.id == case.row["id"])) is not None
