"""A second opinion on a doubtful bare head, from the other cameras of its area."""

import logging
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.core.detections import HEAD, HELMET
from pipeline.core.images import Pixels
from pipeline.core.settings.cameras import Camera
from pipeline.inference.bundle import MATCHER_FILE, Bundle
from pipeline.inference.matcher import CLIP_LENGTH, Embedding, Matcher, crop_body, in_plain_view
from pipeline.inference.tracking import PATIENCE_SECONDS, Sighting, Track

log = logging.getLogger("pipeline.edge")

WITNESS_SECONDS = 2.0
"""An older sight of a helmet clears nobody."""
WITNESS_SIGHTINGS = 3
CLEARED_SECONDS = 1.0
"""Then the views are asked again: helmets come off, and tracks jump from one person to another."""
MAX_WORKERS = 40
"""Summed over an area's views. Matching a larger crowd would hold the alarm up."""


@dataclass(frozen=True)
class Clearance:
    """The view and the track in which the same worker wears a helmet."""

    camera: str
    track: int
    similarity: float


@dataclass(eq=False)
class _Worker:
    """One track as of its last frame. A new frame makes a new one, so other cameras' threads can read this one."""

    camera: str
    track: Track
    sightings: tuple[Sighting, ...] = ()
    crops: tuple[Pixels, ...] = ()
    plain_frames: int = 0
    """How many of its last sightings in a row were in plain view."""
    clearance: tuple[float, Clearance] | None = None
    """The last one that it got, and when."""
    _embedding: tuple[Matcher, Embedding] | None = None

    @property
    def seconds(self) -> float:
        return self.sightings[-1].seconds

    @property
    def looked_bare(self) -> bool:
        return any(sighting.label == HEAD for sighting in self.sightings[-CLIP_LENGTH:])

    def embedding(self, matcher: Matcher) -> Embedding:
        known = self._embedding
        if known is None or known[0] is not matcher:
            known = self._embedding = matcher, matcher.embed(np.stack(self.crops))
        return known[1]

    def vouches(self, seconds: float, sure_helmet: float) -> bool:
        """Whether this view is good, recent and certain enough of a helmet."""
        last = self.sightings[-1]
        well_seen = self.plain_frames >= WITNESS_SIGHTINGS
        recent = abs(seconds - last.seconds) <= WITNESS_SECONDS
        return well_seen and recent and last.label == HELMET and last.score >= sure_helmet and not self.looked_bare


class Cascade:
    """It answers from what the other views have already seen, and never waits for them. Threads may share one."""

    def __init__(self, cameras: Iterable[Camera]) -> None:
        self.cleared: Counter[str] = Counter()
        """By camera, the tracks that were cleared at least once."""
        self._areas = {camera.name: (camera.plant, camera.area) for camera in cameras if camera.cascade and camera.area}
        self._views: dict[str, dict[int, _Worker]] = {name: {} for name in self._areas}
        self._loaded: tuple[str, Matcher | None] | None = None
        self._loading = threading.Lock()

    def see(self, camera: str, pixels: Pixels, tracks: Sequence[Track], seconds: float) -> None:
        """Take everyone seen in a frame, with or without a helmet. All cameras' `seconds` are on one clock."""
        if camera not in self._views:
            return
        view = {id: one for id, one in self._views[camera].items() if 0 <= seconds - one.seconds <= PATIENCE_SECONDS}
        for track, plain in zip(tracks, in_plain_view(pixels, [track.last.box for track in tracks]), strict=True):
            earlier = view.get(track.id)
            if earlier is None or earlier.track is not track:  # a new tracker gives the same ids to other people
                earlier = _Worker(camera, track)
            view[track.id] = _Worker(
                camera,
                track,
                sightings=tuple(track.sightings),
                crops=(*earlier.crops, crop_body(pixels, track.last.box))[-CLIP_LENGTH:],
                plain_frames=earlier.plain_frames + 1 if plain else 0,
                clearance=earlier.clearance,
            )
        self._views[camera] = view

    def clears(self, camera: str, track: int, bundle: Bundle) -> Clearance | None:
        """Why a track should not alarm on its last frame, or None if it should. Ask again at each new frame."""
        worker, sure = self._views.get(camera, {}).get(track), bundle.manifest.thresholds.sure
        if worker is None or not sure:
            return None
        if any(sighting.label == HEAD and sighting.score >= sure[HEAD] for sighting in worker.sightings):
            return None
        if worker.clearance and worker.seconds - worker.clearance[0] < CLEARED_SECONDS:
            return worker.clearance[1]
        others = self._others(worker)
        witnesses = [one for one in others if one.camera != camera and one.vouches(worker.seconds, sure[HELMET])]
        if not worker.plain_frames or not witnesses or len(others) >= MAX_WORKERS:
            return None
        try:
            matcher = self._matcher(bundle)
            clearance = _find_again(matcher, worker, others, witnesses) if matcher else None
        except Exception as error:  # ONNX Runtime's errors share no base class, and none may cost an alarm
            log.warning("The matcher of model %.12s failed, so it clears nobody: %s", bundle.id, error)
            self._loaded = bundle.id, None
            return None
        if clearance:
            self.cleared[camera] += worker.clearance is None
            worker.clearance = worker.seconds, clearance
        return clearance

    def _others(self, worker: _Worker) -> list[_Worker]:
        """Everyone else who was lately seen in the area, in this view too."""
        views = [self._views[name] for name, area in self._areas.items() if area == self._areas[worker.camera]]
        everyone = [one for view in views for one in view.values() if one is not worker]
        return [one for one in everyone if abs(worker.seconds - one.seconds) <= PATIENCE_SECONDS]

    def _matcher(self, bundle: Bundle) -> Matcher | None:
        if MATCHER_FILE not in bundle.manifest.extras:
            return None
        with self._loading:
            if self._loaded is None or self._loaded[0] != bundle.id:
                self._loaded = bundle.id, Matcher((bundle.folder / MATCHER_FILE).read_bytes())
            return self._loaded[1]


def _find_again(
    matcher: Matcher, worker: _Worker, others: Sequence[_Worker], witnesses: Sequence[_Worker]
) -> Clearance | None:
    """The witness who is this worker, unless there is any sign that it might be somebody else."""
    limits, picture = matcher.limits, worker.embedding(matcher)
    similarity = {one: picture.found_in(one.embedding(matcher)) for one in others}
    lookalikes = [one for one in others if similarity[one] >= limits.lookalike]
    views = [one.camera for one in (worker, *lookalikes)]
    if len(set(views)) < len(views):  # two in one view are two people, whom the matcher cannot tell apart
        return None
    if any(one.looked_bare for one in lookalikes):
        return None
    witness = max(witnesses, key=similarity.__getitem__)
    if similarity[witness] < limits.match:
        return None
    neighbours = [one.embedding(matcher) for one in others if one.camera == worker.camera]
    if any(neighbour.found_in(witness.embedding(matcher)) >= limits.lookalike for neighbour in neighbours):
        return None
    return Clearance(witness.camera, witness.track.id, round(similarity[witness], 3))
