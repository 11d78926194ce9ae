"""The little that the harvest remembers of a camera between its frames, and between runs."""

from datetime import datetime, timedelta

from pydantic import BaseModel

CAUSES = {
    "infrared": "It is grey at a time of day when it had colour.",
    "colour": "It has colour at a time of day when it was grey.",
    "fog": "It has far less contrast than usual: fog, steam or a dirty lens.",
    "light": "It is far darker or brighter than usual.",
    "view": "Things are not where they were: the camera was moved, or the site rebuilt.",
}
AFTERMATH = timedelta(days=7)
"""How long a drift stays an alert, and its camera keeps a larger share."""


class StillHead(BaseModel):
    """A reported bare head, for as long as it stays in one place."""

    box: list[float]
    since: datetime
    due: datetime
    """When it next makes a frame hard."""


class Strangeness(BaseModel):
    """An unbroken run of glances that are unlike the camera's past."""

    since: datetime
    until: datetime
    glances: int
    kind: str


class Notes(BaseModel):
    """Saved in the same transaction as the camera's cursors, so a rerun decides as a killed run did."""

    slots: list[int] = []
    """The latest five-minute slots whose first frame was looked at."""
    busy: list[float] = [0.2, 0.2]
    """The running share of audit slots with movement, by day and by night."""
    last_burst_at: datetime | None = None
    still_heads: list[StillHead] = []
    strangeness: Strangeness | None = None
