"""Letting pictures in: never an erased one, one from a drill's time, or a hard case that repeats another."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

import numpy as np
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from pipeline.cameras.sources import CameraFrame
from pipeline.core.detections import Detections, Floats
from pipeline.core.settings.cameras import Camera
from pipeline.core.settings.site import Site
from pipeline.inference.hardness import Hardness
from pipeline.mining.budget import drop_surplus
from pipeline.mining.duplicates import Sketch
from pipeline.mining.rows import Row, area_of, describe, group_of
from pipeline.store.catalog import insert
from pipeline.store.erased import is_erased
from pipeline.store.tables.cameras import Drill, HardCase, Likeness
from pipeline.store.tables.frames import Frame

DRILL_MARGIN = timedelta(minutes=5)
"""The people of a drill are about for this long before and after it."""
COMPARED = 300
"""A new case is compared with this many of its camera's latest, waiting or kept."""


@dataclass(frozen=True)
class Case:
    """A hard frame from a train hour, ready for `admit`."""

    row: Row
    sketch: Sketch
    place: dict[str, float]

    @classmethod
    def of(
        cls,
        site: Site,
        camera: Camera,
        frame: CameraFrame,
        hardness: Hardness,
        *,
        model: str,
        predictions: Detections,
        subjects: Floats,
    ) -> Self:
        """`subjects` are the boxes of whatever may be a person."""
        row = describe(site, camera.plant, frame) | {
            "camera": camera.name,
            "group": group_of(camera, frame.captured_at),
            "day": frame.captured_at.astimezone(UTC).date(),
            "hardness": hardness.score,
            "reason": hardness.reason,
            "scored_by": model,
            "predictions": predictions.to_rows(),
        }
        place = {}
        if (box := hardness.box) is not None:
            place = {"x": float(np.mean(box[::2])) / frame.width, "y": float(np.mean(box[1::2])) / frame.height}
        return cls(row, Sketch.of(frame.pixels, subjects), place)


def is_off_limits(session: Session, camera: Camera, frame: str, moment: datetime) -> bool:
    """Whether the picture was erased, or would leak a drill's event into another split."""
    here = Drill.plant == camera.plant, Drill.area.in_((area_of(camera), ""))
    during = Drill.start <= moment + DRILL_MARGIN, Drill.end >= moment - DRILL_MARGIN
    drilled = session.scalar(select(Drill.event).where(*here, *during).limit(1)) is not None
    return drilled or is_erased(session, frame, camera.name, moment)


def admit(session: Session, site: Site, camera: Camera, cases: Iterable[Case]) -> None:
    """Let one camera's cases wait for budget. Of waiting duplicates the hardest stays; a kept frame always does."""
    columns = Likeness.id, Likeness.sketch, HardCase.hardness
    latest = select(*columns).outerjoin(HardCase).where(Likeness.camera == camera.name)
    known = {
        id: (Sketch.from_bytes(sketch), np.inf if hardness is None else hardness)
        for id, sketch, hardness in session.execute(latest.order_by(Likeness.captured_at.desc()).limit(COMPARED))
    }
    days = set()
    for case in cases:
        id, moment = case.row["id"], case.row["captured_at"]
        if session.get(Frame, id) or is_off_limits(session, camera, id, moment):
            continue
        twins = {other: hardness for other, (sketch, hardness) in known.items() if case.sketch.repeats(sketch)}
        if any(hardness >= case.row["hardness"] for hardness in twins.values()):
            continue
        session.execute(delete(HardCase).where(HardCase.id.in_(twins)))
        known = {other: seen for other, seen in known.items() if other not in twins}
        if session.scalar(insert(session, HardCase).values(case.row).on_conflict_do_nothing().returning(HardCase.id)):
            likeness = {"id": id, "case_id": id, "camera": camera.name, "captured_at": moment, **case.place}
            session.execute(insert(session, Likeness).values(**likeness, sketch=case.sketch.to_bytes()))
            known[id] = case.sketch, case.row["hardness"]
            days.add(case.row["day"])
    for day in days:
        drop_surplus(session, day, site.harvest.hard_budget)
