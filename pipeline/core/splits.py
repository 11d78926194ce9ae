"""Which split a frame belongs to. Stored frames depend on this, so its results never change."""

import hashlib
from datetime import UTC, datetime
from typing import Literal

Split = Literal["train", "val", "test"]

VAL_SHARE = 0.15
TEST_SHARE = 0.15


def hour_group(plant: str, area: str, moment: datetime) -> str:
    """The group of a camera frame: one UTC hour of one area. `moment` carries its time zone."""
    return f"{plant}/{area}/{moment.astimezone(UTC):%Y-%m-%dT%H}"


def split_of(group: str) -> Split:
    """Fix a group's split from its name alone, so before any of its frames is looked at."""
    position = unit_hash(f"split:{group}")
    if position < TEST_SHARE:
        return "test"
    return "val" if position < TEST_SHARE + VAL_SHARE else "train"


def unit_hash(text: str) -> float:
    """A draw from [0, 1) that is the same on every machine and every rerun."""
    return (int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 11) / 2**53
