"""Which split a frame belongs to. Stored frames depend on this, so its results never change."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Literal

Split = Literal["train", "val", "test"]

VAL_SHARE = 0.15
TEST_SHARE = 0.15
DRILL_TEST_SHARE = 2 / 3
SLOT = timedelta(minutes=5)
"""The audit draws among the first frames of slots, so its size owes nothing to a frame rate."""


def hour_group(plant: str, area: str, moment: datetime) -> str:
    """The group of a camera frame: one UTC hour of one area. `moment` carries its time zone."""
    return f"{plant}/{area}/{moment.astimezone(UTC):%Y-%m-%dT%H}"


def split_of(group: str) -> Split:
    """Fix a group's split from its name alone, so before any of its frames is looked at."""
    position = unit_hash(f"split:{group}")
    if position < TEST_SHARE:
        return "test"
    return "val" if position < TEST_SHARE + VAL_SHARE else "train"


def drill_split(group: str) -> Split:
    """Drills are the dependable source of bare heads, and the gate needs more of those than the sweep."""
    return "test" if unit_hash(f"split:{group}") < DRILL_TEST_SHARE else "val"


def slot_of(moment: datetime) -> int:
    """Slots count from 1970."""
    return int(moment.timestamp() // SLOT.total_seconds())


def slot_is_drawn(camera: str, moment: datetime, chance: float) -> bool:
    """The audit's draw for the slot that holds `moment`, which the hub and a device make alike."""
    return unit_hash(f"audit:{camera}:{slot_of(moment)}") < chance


def unit_hash(text: str) -> float:
    """A draw from [0, 1) that is the same on every machine and every rerun."""
    return (int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 11) / 2**53
