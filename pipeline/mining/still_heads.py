"""A "head" that has not moved for hours is a valve or a lamp, and would raise alarms for ever."""

from datetime import datetime, timedelta

import numpy as np

from pipeline.core.detections import HEAD, Detections, box_iou
from pipeline.inference.hardness import Hardness
from pipeline.mining.notes import Notes, StillHead

PATIENCE, REPEAT = timedelta(hours=2), timedelta(days=1)
SAME_PLACE_IOU = 0.7
STRENGTH = 0.9
MAX_HEADS = 50


def is_due(notes: Notes, moment: datetime) -> bool:
    """Whether to score a frame even though its scene is unchanged."""
    return any(head.due <= moment for head in notes.still_heads)


def follow_heads(notes: Notes, noticed: Detections, reported: Detections, moment: datetime) -> list[Hardness]:
    """Note a scored frame's heads. One stays known while the model still notices it, however faintly."""
    faint, heads = noticed.named(HEAD).boxes, reported.named(HEAD).boxes
    known = [head for head in notes.still_heads if (box_iou(np.array([head.box]), faint) > SAME_PLACE_IOU).any()]
    places = np.array([head.box for head in known]).reshape(-1, 4)
    for box in heads[~(box_iou(heads, places) > SAME_PLACE_IOU).any(axis=1)]:
        known.append(StillHead(box=box.tolist(), since=moment, due=moment + PATIENCE))
    notes.still_heads, signals = known[:MAX_HEADS], []
    for head in notes.still_heads:
        if head.due <= moment:
            head.due = moment + REPEAT
            hours = (moment - head.since) // timedelta(hours=1)
            signals.append(Hardness(STRENGTH, f"A bare head has not moved for {hours} hours, so it is likely a thing."))
    return signals
