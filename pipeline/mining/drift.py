"""Whether a camera's picture has left its own past at this time of day. No model takes part."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.core.images import Pixels
from pipeline.mining.notes import Notes, Strangeness

HALF_HOUR, HALF_HOURS, DAY = 1800, 48, 86400
KEPT_DAYS, MIN_DAYS = 14, 3
MIN_GLANCES, MIN_SPAN, MAX_GAP = 3, timedelta(minutes=20), timedelta(hours=3)
"""A drift is this many strange glances in a row, over this long. A puff of steam has passed by then."""
WIDTH, HEIGHT, TILES = 80, 45, 5
MAX_GREY_TINT = 1.0
FOG_RATIO, LIGHT_RATIO = 0.65, 2.0
SAME_VIEW = 0.82
"""The share of clear edges that must agree. Unrelated pictures reach a half."""

GLANCE = np.dtype(
    [
        ("seconds", "<f8"),
        ("grey", "?"),
        ("brightness", "<f4"),
        ("contrast", "<f4", TILES * TILES),
        ("lighter", "u1", WIDTH * HEIGHT // 8),
        ("clear", "u1", WIDTH * HEIGHT // 8),
    ]
)
"""`lighter` has a bit for each cell that is lighter than its surroundings; `clear`, for the most distinct quarter."""
Glances = NDArray[Any]


class DriftWatch:
    """One camera. It keeps a glance for each UTC half hour of the last days, which is why dusk is nothing new."""

    def __init__(self, notes: Notes, load: Callable[[int], bytes]) -> None:
        """`load` gives what `unsaved` last held for a half hour, or nothing."""
        self._notes, self._load = notes, load
        self._habits: dict[int, Glances] = {}
        self.unsaved: dict[int, bytes] = {}

    @property
    def drift(self) -> Strangeness | None:
        """As of the last glance."""
        run = self._notes.strangeness
        return run if run and run.glances >= MIN_GLANCES and run.until - run.since >= MIN_SPAN else None

    def glance(self, pixels: Pixels, moment: datetime) -> None:
        """Look at a frame, every few minutes."""
        seconds = moment.timestamp()
        present, half_hour = _measure(pixels, seconds), int(seconds // HALF_HOUR % HALF_HOURS)
        nearby = np.concatenate([self._habit((half_hour + step) % HALF_HOURS) for step in (-1, 0, 1)])
        days, clock = np.divmod(seconds - nearby["seconds"] + DAY / 2, DAY)
        kind = _strangeness(present, nearby[(days > 0) & (np.abs(clock - DAY / 2) <= HALF_HOUR)])
        run = self._notes.strangeness
        if kind is None:
            self._notes.strangeness = None
        elif run and timedelta(0) <= moment - run.until <= MAX_GAP:
            run.until, run.glances, run.kind = moment, run.glances + 1, kind
        else:
            self._notes.strangeness = Strangeness(since=moment, until=moment, glances=1, kind=kind)
        habit = self._habit(half_hour)
        if not (np.abs(habit["seconds"] - seconds) < DAY / 2).any():
            self._habits[half_hour] = np.append(habit, present)[-KEPT_DAYS:]
            self.unsaved[half_hour] = self._habits[half_hour].tobytes()

    def _habit(self, half_hour: int) -> Glances:
        if half_hour not in self._habits:
            self._habits[half_hour] = np.frombuffer(self._load(half_hour), GLANCE)
        return self._habits[half_hour]


def _measure(pixels: Pixels, seconds: float) -> Glances:
    small = cv2.resize(pixels, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA).astype(np.float32)
    light = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    detail = light - cv2.GaussianBlur(light, (0, 0), 1)
    # Infrared may be purple or green, but it is one tint throughout.
    brightness = float(light.mean()) + 1
    tint = small.mean(axis=(0, 1)) / brightness
    grey = np.abs(small - light[..., None] * tint).mean() < MAX_GREY_TINT + brightness / 200
    strength = np.abs(detail)
    bits = np.packbits(detail > 0), np.packbits(strength > np.quantile(strength, 0.75))
    edges, levels = (cv2.resize(plane, (TILES, TILES), interpolation=cv2.INTER_AREA) for plane in (strength, light))
    return np.array((seconds, grey, brightness, (edges / (levels + 10)).ravel(), *bits), GLANCE)


def _strangeness(present: Glances, past: Glances) -> str | None:
    """A key of `notes.CAUSES`, if no earlier day was like this."""
    if len(set(np.round((present["seconds"] - past["seconds"]) / DAY))) < MIN_DAYS:
        return None
    alike = past[past["grey"] == present["grey"]]
    if _is_foggy(present, alike if len(alike) else past):
        return "fog"
    if not len(alike):
        return "infrared" if present["grey"] else "colour"
    if not alike["brightness"].min() / LIGHT_RATIO < present["brightness"] < alike["brightness"].max() * LIGHT_RATIO:
        return "light"
    if _same_view(present, past).any():
        return None
    # A camera that pans, or sees only darkness, never had one view to lose.
    steady = sum(_same_view(glance, past).sum() > 1 for glance in past) > len(past) / 2
    return "view" if steady else None


def _is_foggy(present: Glances, past: Glances) -> bool:
    """Whether most of the parts that have detail on a dull day lack it. A lorry hides only some of them."""
    dull = np.quantile(past["contrast"], 0.25, axis=0)
    detailed = dull >= np.quantile(dull, 0.4)
    return bool(np.mean(present["contrast"][detailed] < FOG_RATIO * dull[detailed]) > 0.65)


def _same_view(one: Glances, others: Glances) -> NDArray[np.bool_]:
    clear = one["clear"] & others["clear"]
    agreeing = np.unpackbits(clear & ~(one["lighter"] ^ others["lighter"]), axis=1).sum(axis=1)
    same: NDArray[np.bool_] = agreeing >= SAME_VIEW * np.unpackbits(clear, axis=1).sum(axis=1)
    return same
