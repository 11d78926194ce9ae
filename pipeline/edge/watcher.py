"""All that happens to one frame of one camera."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pipeline.cameras.decoding import VideoFrame
from pipeline.cameras.health import Monitor
from pipeline.cameras.sources import CameraFrame, Source
from pipeline.core.files import canonical_json, hash_bytes
from pipeline.core.settings.cameras import Camera
from pipeline.core.watching import AlarmMessage
from pipeline.edge.alarms import AlarmRules
from pipeline.edge.cascade import Cascade
from pipeline.edge.clips import Recorder
from pipeline.edge.comparison import Observation
from pipeline.edge.dispatch import Dispatcher
from pipeline.edge.metrics import Meters
from pipeline.edge.offers import Offers
from pipeline.edge.orders import StandingOrders
from pipeline.edge.runtime import Runtime
from pipeline.edge.scene import Scene
from pipeline.inference.tracking import Track, Tracker

SPARSE_SECONDS = 2.0
"""With frames further apart, a person may be gone by the next, so one sighting alarms."""
HEALTH_SECONDS = 20.0

Line = dict[str, Any]


@dataclass
class Station:
    """What a device's cameras share."""

    runtime: Runtime
    orders: StandingOrders
    dispatcher: Dispatcher
    meters: Meters
    device_name: Callable[[], str]
    cascade: Cascade = field(default_factory=lambda: Cascade([]))


class Watcher:
    """One thread at a time calls `examine`. A source from outside the inventory has no `camera`."""

    def __init__(self, station: Station, source: Source, camera: Camera | None = None) -> None:
        self.source, self.name = source, camera.name if camera else str(source)
        self.recorder = Recorder(station.dispatcher.keep_clip, lambda: station.orders.current.settings.clip_seconds)
        self.offers = Offers(camera, station.dispatcher.keep) if camera else None
        self._station, self._plant = station, camera.plant if camera else None
        self._cascades = bool(camera and camera.cascade)
        # A helmet can clear another view's alarm there, so its score too must come from the whole frame.
        self._scene, self._tracker = Scene(use_windows=not self._cascades), Tracker()
        self._rules = AlarmRules(self.name, camera.zone if camera else None, lambda: station.orders.current)
        self._monitor = Monitor(camera) if camera and source.live else None
        self._held_back, self._checked_at = 0, 0.0
        self._last_at: float | None = None

    def is_photo(self, frame: CameraFrame) -> bool:
        """Whether it stands alone. It is then examined whole, and alarms at one sighting."""
        return not (self.source.live or isinstance(frame, VideoFrame))

    def examine(self, frame: CameraFrame, seconds: float, is_new: bool = True) -> Line | None:
        """Detect, and on a frame that `is_new` also track and alarm. Its line, unless no model could examine it."""
        station, is_photo = self._station, self.is_photo(frame)
        scene = Scene() if is_photo else self._scene
        examined = scene.examined
        could_alarm = self._rules.open_places(self._tracker.tracks, (frame.width, frame.height), seconds)
        seen = station.runtime.observe(
            self.name, partial(scene.look, frame, seconds, could_alarm), seconds, self._plant
        )
        if seen is None:
            station.meters.frames.labels(self.name, "failed" if station.runtime.running else "no_model").inc()
            return None
        changed = scene.examined > examined
        station.meters.frames.labels(self.name, "examined" if changed else "still").inc()
        alarms = []
        if is_new:
            sparse = is_photo or (self._last_at is not None and seconds - self._last_at > SPARSE_SECONDS)
            alarms = self._raise_alarms(frame, seconds, seen, sparse)
            if not is_photo:
                self.recorder.add_frame(frame, changed)
                for alarm_id in alarms:
                    self.recorder.record(alarm_id)
            if self.offers:
                self.offers.consider(frame, seconds, seen, self._tracker.tracks, station.orders.current)
            self._check_picture(frame)
            self._last_at = seconds
        line = {"source": frame.source, "index": frame.index, "width": frame.width, "height": frame.height}
        line |= {"captured_at": frame.captured_at.isoformat(), "model": seen.model}
        return line | {"detections": seen.detections.to_rows(), "camera": self.name, "alarms": alarms}

    def _raise_alarms(self, frame: CameraFrame, seconds: float, seen: Observation, sparse: bool) -> list[str]:
        station, raised = self._station, []
        tracks, cascade = self._tracker.update(seen.detections, seconds, seen.candidates), station.cascade
        if self._cascades and tracks:
            cascade.see(self.name, frame.pixels, tracks, seconds)

        def is_cleared(track: Track) -> bool:
            return cascade.clears(self.name, track.id, seen.bundle) is not None

        confirm_frames = 1 if sparse else station.orders.current.settings.confirm_frames
        for track, outcome in self._rules.judge(tracks, (frame.width, frame.height), confirm_frames, is_cleared):
            if outcome == "raised":
                alarm = self._alarm(frame, track, seen.model)
                station.dispatcher.raise_alarm(alarm, frame)
                station.runtime.count_alarm()
                raised.append(alarm.id)
                self._held_back = 0
            self._held_back += outcome == "limited"
            station.meters.alarms.labels(self.name, outcome).inc()
        return raised

    def _alarm(self, frame: CameraFrame, track: Track, model: str) -> AlarmMessage:
        """Its id comes from what was seen, so a recording that is read again after a restart doubles nothing."""
        device, box = self._station.device_name(), track.last.box.round(1).tolist()
        return AlarmMessage(
            id=hash_bytes(canonical_json([device, self.name, frame.source, frame.captured_at.isoformat(), box]))[:32],
            device=device,
            camera=self.name,
            plant=self._plant,
            raised_at=frame.captured_at,
            model=model,
            score=round(track.last.score, 4),
            box=box,
            width=frame.width,
            height=frame.height,
            held_back=self._held_back,
        )

    def _check_picture(self, frame: CameraFrame) -> None:
        """A camera that sends a useless picture looks like an empty scene. Only the hub can accept a moved view."""
        if self._monitor and time.monotonic() - self._checked_at >= HEALTH_SECONDS:
            self._checked_at, ailment = time.monotonic(), self._monitor.examine(frame)
            problem = f"{self.name}: {ailment.cause}" if ailment and ailment.state != "moved" else None
            self._station.runtime.set_problem(f"Picture of {self.name}", problem)
