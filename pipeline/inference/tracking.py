"""Following people's heads from frame to frame of one camera."""

from collections import deque
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from pipeline.core.detections import Detections, Floats, box_iou

PATIENCE_SECONDS = 4.0
"""How long a person may go undetected and stay the same person."""
FAINT_PATIENCE_SECONDS = 30.0
"""The same, while the model still has a faint box on them."""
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
    trail: deque[Sighting] = field(default_factory=lambda: deque(maxlen=3))
    """Its last few places, faint ones too."""

    @property
    def last(self) -> Sighting:
        """The newest sighting."""
        return self.sightings[-1]

    def expected_box(self, seconds: float) -> Floats:
        """Where the person would be by then, at the speed of their last steps."""
        earlier, last = self.trail[0], self.trail[-1]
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

    def update(self, detections: Detections, seconds: float, faint: Detections | None = None) -> list[Track]:
        """Take a frame's thresholded detections, and return the tracks that are seen in it, best score first.

        `seconds` is the frame's time on any steady clock. Two classes on one head count as the likelier one.
        `faint` boxes, under their thresholds, are no sightings, but keep hold of a person who has turned away.
        """
        self.tracks = [track for track in self.tracks if self._is_recent(track, seconds)]
        heads = _one_box_per_head(detections)
        matches, seen = _match(self.tracks, heads, seconds), []
        for index in range(len(heads)):
            track = matches.get(index)
            if track is None:
                track = Track(next(self._ids))
                self.tracks.append(track)
            track.sightings.append(_sighting(heads, index, seconds))
            track.trail.append(track.last)
            track.hits += 1
            seen.append(track)
        if faint is not None and (unseen := [track for track in self.tracks if track not in seen]):
            faint = faint[box_iou(faint.boxes, heads.boxes).sum(axis=1) == 0]
            for index, track in _match(unseen, faint, seconds).items():
                track.trail.append(_sighting(faint, index, seconds))
        return seen

    def _is_recent(self, track: Track, seconds: float) -> bool:
        traced = 0 <= seconds - track.trail[-1].seconds <= self._patience
        return traced and seconds - track.last.seconds <= FAINT_PATIENCE_SECONDS


def _sighting(found: Detections, index: int, seconds: float) -> Sighting:
    return Sighting(found.boxes[index], str(found.labels[index]), float(found.scores[index]), seconds)


def _match(tracks: list[Track], heads: Detections, seconds: float) -> dict[int, Track]:
    """Each detection's track, closest pairs first."""
    if not tracks or not len(heads):
        return {}
    costs = np.array([_costs(track, heads, seconds) for track in tracks])
    matches: dict[int, Track] = {}
    while np.isfinite(costs.min()):
        row, column = divmod(int(costs.argmin()), len(heads))
        matches[column] = tracks[row]
        costs[row, :] = costs[:, column] = np.inf
    return matches


def _costs(track: Track, heads: Detections, seconds: float) -> Floats:
    """How badly each detection continues a track; infinite where it cannot."""
    unseen, size = seconds - track.trail[-1].seconds, _sizes(track.trail[-1].box)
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
