"""Deciding what becomes of each frame of one camera."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import cast

import cv2
import numpy as np
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from pipeline.cameras.health import Monitor
from pipeline.cameras.scenes import Change, find_change
from pipeline.cameras.sources import CameraFrame
from pipeline.cameras.zones import in_zone
from pipeline.core.images import Pixels
from pipeline.core.settings.cameras import Camera
from pipeline.core.splits import slot_of, split_of
from pipeline.inference.hardness import Hardness, disagreement, judge, noticed, unsteady_tracks
from pipeline.inference.tracking import Tracker
from pipeline.mining import still_heads
from pipeline.mining.admission import Case, admit
from pipeline.mining.audit import Audit, record_drawn, store_drawn
from pipeline.mining.champions import Champions, Scored
from pipeline.mining.drift import DriftWatch
from pipeline.mining.notes import CAUSES, Notes, Strangeness
from pipeline.mining.rows import Row, group_of
from pipeline.store.store import Store
from pipeline.store.tables.cameras import CameraState, Drift, Habit

COUNTS = ("examined", "held_out", "unhealthy", "unchanged", "scored", "audit")
"""Each examined frame is counted once more: from a val or test hour, or as one of the next three."""
REMEMBERED_SLOTS = 48
BURST_HARDNESS, BURST_PAUSE = 0.35, timedelta(minutes=5)
"""A burst costs as much as five frames, so it needs a frame this hard, and this long since the camera's last."""
DRIFT_STRENGTH = 0.5


class Examiner:
    """Give it a camera's frames in order of time. Nothing is recorded until `save`."""

    def __init__(self, store: Store, camera: Camera, champions: Champions) -> None:
        self._store, self._site, self._camera, self._champions = store, store.workspace.site, camera, champions
        columns = CameraState.scene, CameraState.health, CameraState.notes, CameraState.last_frame_at
        with store.read() as session:
            png, health, notes, last = session.execute(select(*columns).where(CameraState.name == camera.name)).one()
        self.last_frame_at: datetime | None = last
        self.monitor = Monitor(camera, health)
        self.counts = dict.fromkeys(COUNTS, 0)
        self._scene = cast(Pixels, cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)) if png else None
        self._saved_scene = self._scene
        self._notes = Notes.model_validate(notes or {})
        self._audit = Audit(self._site, camera, self._notes)
        self._watch = DriftWatch(self._notes, self._load_habit)
        self._cases: list[Case] = []
        self._audit_frames: list[Row] = []
        self._drifts: dict[datetime, Strangeness] = {}

    @property
    def held_bytes(self) -> int:
        """Of the pictures that wait for `save`."""
        return sum(len(case.row["jpeg"]) for case in self._cases)

    @property
    def holds_pictures(self) -> bool:
        """Whether `save` has any to add."""
        return bool(self._cases or self._audit_frames)

    def wants(self, moment: datetime) -> bool:
        """Decided from the time alone, so most frames of val and test hours are not even decoded."""
        if self._is_train(moment) or slot_of(moment) not in self._notes.slots or self._audit.frame_chance(moment):
            return True
        self._count("held_out", moment)
        return False

    def examine(self, frame: CameraFrame, *, live: bool = False) -> None:
        """Take a frame that `wants` asked for. A `live` one gets no burst while other cameras wait for the model."""
        moment, ailment = frame.captured_at, self.monitor.examine(frame)
        opens_slot = slot_of(moment) not in self._notes.slots
        if opens_slot:
            self._notes.slots = [*self._notes.slots, slot_of(moment)][-REMEMBERED_SLOTS:]
        if opens_slot and not (ailment and ailment.state in ("frozen", "black")):
            self._watch.glance(frame.thumbnail, moment)
            if drift := self._watch.drift:
                self._drifts[drift.since] = drift
        if not self._is_train(moment):
            self._count("held_out", moment)
            if not ailment:
                self._draw(frame, opens_slot)
        elif ailment:
            self._count("unhealthy", moment)
        elif (change := self._change(frame)) or still_heads.is_due(self._notes, moment):
            self._count("scored", moment)
            self._mine(frame, change or Change(), live)
        else:
            self._count("unchanged", moment)

    def save(self, session: Session) -> None:
        """Record all that was found since the last call, in the caller's transaction."""
        camera = self._camera
        state: Row = {"last_frame_at": self.last_frame_at, "health": self.monitor.save()}
        if self._scene is not None and self._scene is not self._saved_scene:
            state["scene"] = cv2.imencode(".png", self._scene)[1].tobytes()
        mine = update(CameraState).where(CameraState.name == camera.name)
        session.execute(mine.values(notes=self._notes.model_dump(mode="json"), **state))
        for half_hour, glances in self._watch.unsaved.items():
            session.merge(Habit(camera=camera.name, half_hour=half_hour, glances=glances))
        for drift in self._drifts.values():
            session.merge(Drift(camera=camera.name, since=drift.since, until=drift.until, kind=drift.kind))
        session.flush()
        self.counts["audit"] += sum(record_drawn(session, self._site, camera, row) for row in self._audit_frames)
        if self._cases:
            admit(session, self._site, camera, self._cases)
        self._watch.unsaved, self._drifts, self._audit_frames, self._cases = {}, {}, [], []
        self._saved_scene = self._scene

    def _is_train(self, moment: datetime) -> bool:
        return split_of(group_of(self._camera, moment)) == "train"

    def _change(self, frame: CameraFrame) -> Change | None:
        change = find_change(self._scene, frame.thumbnail, frame.height, self._camera.zone)
        if change:
            self._scene = frame.thumbnail
        return change

    def _draw(self, frame: CameraFrame, opens_slot: bool) -> None:
        camera, moment = self._camera, frame.captured_at
        chance = self._audit.frame_chance(moment)
        if opens_slot and self._site.harvest.audit_probability is None:
            change = self._change(frame)
            chance = self._audit.slot_chance(moment, moving=bool(change and len(change.arrivals)))
        if chance and (row := store_drawn(self._store, camera, frame, chance)):
            self._audit_frames.append(row)

    def _mine(self, frame: CameraFrame, change: Change, live: bool) -> None:
        camera, moment, notes = self._camera, frame.captured_at, self._notes
        scored = self._champions.score(camera, frame.pixels)
        # A change inside the zone already says which boxes count.
        watched = self._in_zone(scored, frame) if change.everything else scored
        faint, inside = noticed(scored.candidates, scored.thresholds), self._in_zone(scored, frame)
        signals = still_heads.follow_heads(notes, faint, inside.detections, moment)
        if rival := self._champions.second_opinion(camera, frame.pixels):
            signals += disagreement(inside.detections, self._in_zone(rival, frame).candidates, rival.thresholds)
        if drift := self._watch.drift:
            signals.append(Hardness(DRIFT_STRENGTH, f"This camera's picture has changed. {CAUSES[drift.kind]}"))
        hardness = judge(watched.candidates, scored.thresholds, change, signals)
        rested = notes.last_burst_at is None or abs(moment - notes.last_burst_at) >= BURST_PAUSE
        if hardness.score >= BURST_HARDNESS and rested and not (live and self._champions.is_behind):
            notes.last_burst_at = moment
            hardness = judge(watched.candidates, scored.thresholds, change, signals + self._follow_burst(frame, inside))
        if hardness.score >= self._site.harvest.min_hardness:
            subjects = np.concatenate([faint.boxes, change.arrivals])
            case = Case.of(
                self._site,
                camera,
                frame,
                hardness,
                model=scored.model,
                predictions=scored.detections,
                subjects=subjects,
            )
            self._cases.append(case)

    def _follow_burst(self, keyframe: CameraFrame, scored: Scored) -> list[Hardness]:
        tracker, times = Tracker(), [keyframe.seconds]
        tracker.update(scored.detections, keyframe.seconds)
        for frame in keyframe.burst():
            later = self._in_zone(self._champions.score(self._camera, frame.pixels), frame)
            tracker.update(later.detections, frame.seconds)
            times.append(frame.seconds)
        return list(unsteady_tracks(tracker.tracks, times))

    def _in_zone(self, scored: Scored, frame: CameraFrame) -> Scored:
        candidates, detections = (
            boxes[in_zone(boxes.boxes, self._camera.zone, frame.width, frame.height)]
            for boxes in (scored.candidates, scored.detections)
        )
        return replace(scored, candidates=candidates, detections=detections)

    def _count(self, outcome: str, moment: datetime) -> None:
        self.counts["examined"] += 1
        self.counts[outcome] += 1
        self.last_frame_at = max(moment, self.last_frame_at or moment)

    def _load_habit(self, half_hour: int) -> bytes:
        with self._store.read() as session:
            habit = session.get(Habit, (self._camera.name, half_hour))
        return habit.glances if habit else b""
