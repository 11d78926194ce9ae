"""Deciding which of one camera's people raise an alarm."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pipeline.cameras.zones import in_zone
from pipeline.core.detections import HEAD, Floats, box_intersection
from pipeline.core.settings.cameras import Polygon
from pipeline.core.watching import Orders
from pipeline.edge.scene import CouldAlarm
from pipeline.inference.tracking import Track

Outcome = Literal["raised", "muted", "cleared", "limited"]
Size = tuple[int, int]
"""A frame's width and height."""
LIMIT_SECONDS = 60


class AlarmRules:
    """A person alarms once. One who is muted, cleared or over the limit is judged again on every frame."""

    def __init__(self, camera: str, zone: Polygon | None, orders: Callable[[], Orders]) -> None:
        self._camera, self._zone, self._orders = camera, zone, orders
        self._outcomes: WeakKeyDictionary[Track, set[Outcome]] = WeakKeyDictionary()
        self._raised_at: list[float] = []

    def judge(
        self, tracks: list[Track], size: Size, confirm_frames: int, is_cleared: Callable[[Track], bool]
    ) -> Iterator[tuple[Track, Outcome]]:
        """What is new for the people who are seen in one frame. One by one, so that no alarm waits for the next."""
        for track in tracks:
            had = self._outcomes.setdefault(track, set())
            if "raised" in had or not _is_bare(track, confirm_frames):
                continue
            if not in_zone(track.last.box[None], self._zone, *size)[0]:
                continue
            outcome = self._decide(track, size, is_cleared)
            if outcome not in had:
                had.add(outcome)
                yield track, outcome

    def open_places(self, tracks: list[Track], size: Size, seconds: float) -> CouldAlarm:
        """A test for the next frame: in the zone, not muted, and not on one of these who has alarmed already."""
        alarmed = [track for track in tracks if "raised" in self._outcomes.get(track, ())]
        taken = [box for track in alarmed for box in (track.trail[-1].box, track.expected_box(seconds))]

        def could_alarm(boxes: Floats) -> NDArray[np.bool_]:
            free = ~box_intersection(boxes, np.reshape(taken, (-1, 4))).any(axis=1)
            heard = [not self._is_muted(box, size) for box in boxes]
            return np.asarray(in_zone(boxes, self._zone, *size) & free & heard)

        return could_alarm

    def _decide(self, track: Track, size: Size, is_cleared: Callable[[Track], bool]) -> Outcome:
        if self._is_muted(track.last.box, size):
            return "muted"
        if is_cleared(track):
            return "cleared"
        seconds = track.last.seconds
        self._raised_at = [earlier for earlier in self._raised_at if 0 <= seconds - earlier < LIMIT_SECONDS]
        if len(self._raised_at) >= self._orders().settings.alarms_per_minute:
            return "limited"
        self._raised_at.append(seconds)
        return "raised"

    def _is_muted(self, box: Floats, size: Size) -> bool:
        x, y = ((box[:2] + box[2:]) / 2 / size).clip(0, 1)
        return any(mute.covers(self._camera, x, y, datetime.now(UTC)) for mute in self._orders().mutes)


def _is_bare(track: Track, confirm_frames: int) -> bool:
    """Bare now and in most of its last sightings, so that a helmet which wavers for one frame raises nothing."""
    recent = list(track.sightings)[1 - 2 * confirm_frames :]
    return track.last.label == HEAD and sum(sighting.label == HEAD for sighting in recent) >= confirm_frames
