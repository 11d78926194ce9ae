"""Running a model on what changed in a fixed camera's view, and remembering what it found in the rest.

A model scores a head somewhat differently in a window than in the whole frame, on which its thresholds were chosen.
So windows only keep watch: whatever might raise an alarm is judged on the whole frame.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pipeline.cameras.sources import CameraFrame
from pipeline.core.detections import HEAD, Detections, Floats, box_area, box_intersection
from pipeline.core.images import Pixels
from pipeline.edge.motion import changed_boxes, stirred, windows_around
from pipeline.inference.detector import Detector
from pipeline.inference.frames import fit
from pipeline.inference.hardness import FAINTEST
from pipeline.inference.tiles import uncut

WHOLE_SECONDS = 30.0
"""However still the scene, the model sees all of it this often."""
PEOPLE_SECONDS = 2.0
"""And everyone in it, this often."""
SUSPECT = 0.65
"""The share of the lowest threshold from which a score may be a detection in another view."""
MAX_SHARE = 0.7
"""Windows that cover more of the frame save too little."""

CouldAlarm = Callable[[Floats], NDArray[np.bool_]]
"""For each box, whether a bare head there would raise an alarm."""


@dataclass(frozen=True)
class _Known:
    """What one model has seen. It is replaced whole, because a rollout's second model runs in another thread."""

    thumbnail: Pixels
    """Each part as it was when the model last saw it, so a slow change adds up."""
    size: tuple[int, int]
    candidates: Detections
    unconfirmed: bool
    """A suspect was seen while it moved. One more look keeps a glitch from being remembered."""
    whole_at: float
    people_at: float


@dataclass(frozen=True)
class _Look:
    """One model on one frame."""

    frame: CameraFrame
    detector: Detector
    floor: float
    could_alarm: CouldAlarm

    @property
    def size(self) -> tuple[int, int]:
        return self.frame.width, self.frame.height

    def scale_to(self, picture: Pixels) -> Floats:
        return np.tile(np.divide(picture.shape[1::-1], self.size), 2)

    def strong(self, found: Detections) -> Detections:
        return found[found.scores >= SUSPECT * self.floor / FAINTEST]

    def suspects(self, found: Detections) -> Floats:
        heads = self.strong(found).named(HEAD).boxes
        return heads[self.could_alarm(heads)] if len(heads) else heads

    def moved(self, boxes: Floats, before: Pixels) -> bool:
        return stirred(before, self.frame.thumbnail, boxes * self.scale_to(before))


class Scene:
    """One camera's view. A person who stands still stays among its candidates."""

    def __init__(self, use_windows: bool = True) -> None:
        """Without windows, any change has the whole frame examined."""
        self._use_windows = use_windows
        self.examined = 0.0
        """How much the models have really seen, in whole frames."""
        self._known: WeakKeyDictionary[Detector, _Known] = WeakKeyDictionary()

    def look(
        self, frame: CameraFrame, seconds: float, could_alarm: CouldAlarm, detector: Detector, floor: float
    ) -> tuple[Detections, bool]:
        """The candidates of the whole frame, and whether the model ran on all of it."""
        look, known = _Look(frame, detector, floor, could_alarm), self._known.get(detector)
        if known and known.size != look.size:
            known = None
        if known and (updated := self._update(known, look, seconds)):
            self._known[detector] = updated
            return updated.candidates, False
        found = detector.candidates(frame.pixels, floor)
        unconfirmed = known is None or look.moved(look.suspects(found), known.thumbnail)
        self._known[detector] = _Known(frame.thumbnail, look.size, found, unconfirmed, seconds, seconds)
        self.examined += 1
        return found, True

    def _update(self, known: _Known, look: _Look, seconds: float) -> _Known | None:
        """None if the whole frame has to be examined."""
        old, suspects = known.candidates, look.suspects(known.candidates)
        people_due = seconds - known.people_at >= PEOPLE_SECONDS
        if not 0 <= seconds - known.whole_at < WHOLE_SECONDS:
            return None
        if len(suspects) and (known.unconfirmed or people_due or look.moved(suspects, known.thumbnail)):
            return None

        changed = changed_boxes(known.thumbnail, look.frame.thumbnail)
        wanted = changed / look.scale_to(known.thumbnail)
        stale = _touching(old.boxes, wanted) | people_due
        wanted = np.vstack([wanted, old.boxes[stale]])
        if people_due:
            known = replace(known, people_at=seconds)
        if not len(wanted):
            return known
        found = self._search(look, wanted) if self._use_windows else None
        if found is None:
            return None
        thumbnail = known.thumbnail.copy()
        for left, top, right, bottom in changed.astype(int):
            thumbnail[top:bottom, left:right] = look.frame.thumbnail[top:bottom, left:right]
        return replace(known, thumbnail=thumbnail, candidates=_joined([old[~stale], found]))

    def _search(self, look: _Look, wanted: Floats) -> Detections | None:
        """The candidates at the wanted boxes. None if windows cannot settle it: they cut a head, or find a suspect."""
        image = fit(look.frame.pixels, look.detector.bundle.manifest.preprocessing)
        scale, (height, width) = look.scale_to(image), image.shape[:2]
        windows = windows_around(wanted * scale, width, height)
        if box_area(windows).sum() > MAX_SHARE * width * height:
            return None
        parts = []
        for left, top, right, bottom in windows.astype(int).tolist():
            found = look.detector.candidates(image[top:bottom, left:right], look.floor)
            self.examined += (right - left) * (bottom - top) / (width * height)
            found = replace(found, boxes=found.boxes + np.tile([left, top], 2))
            found = found[_touching(found.boxes, wanted * scale)]
            all_whole = uncut(look.strong(found).boxes, (left, top, right, bottom), width, height).all()
            parts.append(replace(found, boxes=found.boxes / scale))
            if not all_whole or len(look.suspects(parts[-1])):
                return None
        return _joined(parts)


def _touching(boxes: Floats, others: Floats) -> NDArray[np.bool_]:
    return np.asarray((box_intersection(boxes, others) > 0).any(axis=1))


def _joined(parts: list[Detections]) -> Detections:
    boxes, labels = np.vstack([part.boxes for part in parts]), np.concatenate([part.labels for part in parts])
    return Detections(boxes, labels, np.concatenate([part.scores for part in parts]))
