"""Following people's heads from frame to frame of one camera."""

from collections import deque
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from pipeline.core.detections import Detections, Floats, box_iou

PATIENCE_SECONDS = 4.0
"""How long a person may go undetected and stay the same person."""
HISTORY = 32
SAME_HEAD_IOU = 0.5
MAX_SIZE_RATIO = 2.5
# Distances are in head sizes, which stand for about a quarter of a metre wherever the person is in the picture.
MIN_REACH, MAX_REACH, HEADS_PER_SECOND = 1.0, 5.0, 12.0
COAST_SECONDS = 0.5
"""How long an unseen person is taken to keep their speed."""
UNSEEN_COST, OTHER_CLASS_COST = 1.0, 0.5


@dataclass(frozen=True, eq=False)
class Sighting:
    """One detection of a tracked person."""

    box: Floats
    label: str
    score: float
    seconds: float


@dataclass(eq=False)
class Track:
    """One person. The class belongs to each sighting, since a helmet comes off and a model wavers."""

    id: int
    """Counts from 1 within its tracker."""
    sightings: deque[Sighting] = field(default_factory=lambda: deque(maxlen=HISTORY))
    """The most recent ones, oldest first."""
    hits: int = 0
    """All its sightings, including those that are no longer kept."""

    @property
    def last(self) -> Sighting:
        """The newest sighting."""
        return self.sightings[-1]

    def expected_box(self, seconds: float) -> Floats:
        """Where the person would be by then, at the speed of their last steps."""
        earlier, last = self.sightings[max(0, len(self.sightings) - 3)], self.last
        if last.seconds <= earlier.seconds:
            return last.box
        speed = (_centres(last.box) - _centres(earlier.box)) / (last.seconds - earlier.seconds)
        return last.box + np.tile(speed, 2) * min(seconds - last.seconds, COAST_SECONDS)


class Tracker:
    """Matches by distance, because at a few frames a second a walking head does not overlap its last box."""

    def __init__(self, patience_seconds: float = PATIENCE_SECONDS) -> None:
        self.tracks: list[Track] = []
        """Everyone who is still followed, seen in the last frame or not."""
        self._patience, self._ids = patience_seconds, count(1)

    def update(self, detections: Detections, seconds: float) -> list[Track]:
        """Take a frame's thresholded detections, and return the tracks that are seen in it, best score first.

        `seconds` is the frame's time on any steady clock. Two classes on one head count as the likelier one.
        """
        self.tracks = [track for track in self.tracks if 0 <= seconds - track.last.seconds <= self._patience]
        heads = _one_box_per_head(detections)
        matches, seen = self._match(heads, seconds), []
        for index, (box, label, score) in enumerate(zip(heads.boxes, heads.labels, heads.scores, strict=True)):
            track = matches.get(index)
            if track is None:
                track = Track(next(self._ids))
                self.tracks.append(track)
            track.sightings.append(Sighting(box, str(label), float(score), seconds))
            track.hits += 1
            seen.append(track)
        return seen

    def _match(self, heads: Detections, seconds: float) -> dict[int, Track]:
        """Each detection's track, closest pairs first."""
        if not self.tracks or not len(heads):
            return {}
        costs = np.array([_costs(track, heads, seconds) for track in self.tracks])
        matches: dict[int, Track] = {}
        while np.isfinite(costs.min()):
            row, column = divmod(int(costs.argmin()), len(heads))
            matches[column] = self.tracks[row]
            costs[row, :] = costs[:, column] = np.inf
        return matches


def _costs(track: Track, heads: Detections, seconds: float) -> Floats:
    """How badly each detection continues a track; infinite where it cannot."""
    unseen, size = seconds - track.last.seconds, _sizes(track.last.box)
    distances = np.linalg.norm(_centres(heads.boxes) - _centres(track.expected_box(seconds)), axis=1) / size
    growth = np.abs(np.log(_sizes(heads.boxes) / size))
    reach = min(MIN_REACH + HEADS_PER_SECOND * unseen, MAX_REACH)
    costs = distances + growth + UNSEEN_COST * min(unseen, 1) + OTHER_CLASS_COST * (heads.labels != track.last.label)
    return np.where((distances <= reach) & (growth <= np.log(MAX_SIZE_RATIO)), costs, np.inf)


def _one_box_per_head(detections: Detections) -> Detections:
    ranked = detections[np.argsort(-detections.scores, kind="stable")]
    rivals = (box_iou(ranked.boxes, ranked.boxes) > SAME_HEAD_IOU) & (ranked.labels[:, None] != ranked.labels)
    return ranked[~np.triu(rivals).any(axis=0)]


def _centres(boxes: Floats) -> Floats:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def _sizes(boxes: Floats) -> Floats:
    sizes: Floats = np.maximum((boxes[..., 2:] - boxes[..., :2]).max(axis=-1), 1)
    return sizes
