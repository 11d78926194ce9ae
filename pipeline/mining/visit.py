"""Reading one camera's new footage, and deciding what becomes of each frame."""

import os
import threading
import time
from contextlib import closing, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from pipeline.cameras.files import MediaFile, list_files, read_still
from pipeline.cameras.scenes import find_change, is_grey, thumbnail
from pipeline.cameras.sources import CameraError, CameraFrame, Source
from pipeline.cameras.video import Bookmark, recording_keyframes, stream_frames
from pipeline.core.files import hash_bytes, printable
from pipeline.core.images import encode_jpeg
from pipeline.core.settings.cameras import Camera
from pipeline.core.splits import hour_group, split_of
from pipeline.mining.audit import Audit
from pipeline.mining.champions import Champions
from pipeline.mining.progress import Progress, Row, Superseded
from pipeline.store.store import Store
from pipeline.store.tables.base import now

COUNTS = ("examined", "held_out", "unchanged", "scored", "audit")
"""Each examined frame is held out (it is from a val or test hour), unchanged or scored. The audit is of the first."""
DAYTIME = range(6, 19)
MAX_PROBLEMS = 20
AUDIT_REASON = "Drawn at random, to measure the model fairly."

# Decoders of recordings take memory and never wait for a camera, so more of them at once would gain nothing.
# A dead share fails while it is listed, before it takes a turn.
_open_files = threading.Semaphore(8)


class Visit:
    """One read of one camera."""

    def __init__(self, store: Store, camera: Camera, champions: Champions) -> None:
        self._store, self._camera, self._champions = store, camera, champions
        self._settings = store.workspace.site.harvest
        self._source = Source.of(store.workspace, camera)
        self._audit = Audit(store, camera.name)
        self._progress = Progress(store, camera.name)
        self._counts = dict.fromkeys(COUNTS, 0)
        self._problems: list[str] = []

    def run(self) -> dict[str, Any]:
        """Read what is new, record the camera's health, and report."""
        health = {"state": "ok", "cause": ""}
        with suppress(Superseded):
            try:
                self._watch_stream() if self._source.live else self._read_files()
            except CameraError as error:
                health = {"state": error.state, "cause": printable(str(error))}
            self._progress.save(**health, checked_at=now(), unread_from=None)
        problems = [printable(problem) for problem in self._problems[:MAX_PROBLEMS]]
        if more := len(self._problems[MAX_PROBLEMS:]):
            problems.append(f"{self._source}: {more} more files cannot be read.")
        counts = self._counts | {"audit": self._progress.audited}
        return {"camera": self._camera.name, **health, **counts, "problems": problems}

    def _watch_stream(self) -> None:
        until = None
        with closing(stream_frames(self._source, keyframes_only=True)) as frames:
            for frame in frames:
                until = until or time.monotonic() + self._settings.watch_seconds
                if self._wants(frame.captured_at):
                    self._examine(frame)
                self._progress.save_if_due(None)
                if time.monotonic() >= until:
                    return

    def _read_files(self) -> None:
        listed = list_files(self._source, self._problems.append)
        files = {quote(os.fsencode(file.path.removeprefix(self._source.url))): file for file in listed}
        finished = self._progress.finished_files()
        if files:  # a share that is not mounted looks like an empty folder
            self._progress.forget_files([key for key in finished if key not in files])
        new = [key for key, file in files.items() if finished.get(key) != (file.size, file.modified)]
        new.sort(key=lambda key: files[key].time)
        if new:
            self._progress.save(unread_from=files[new[0]].time)
        for key in new:
            with _open_files:
                self._read_file(key, files[key])
            self._progress.save_if_due(files[key].time)
        if self._progress.last_frame_at is None:
            cause = "no image or video here can be read." if files else "the folder holds no image or video."
            raise CameraError(self._source, "unreadable" if files else "not found", cause)

    def _read_file(self, key: str, file: MediaFile) -> None:
        saved = None if file.is_still else self._progress.cursor(key)
        bookmark = Bookmark(saved.fingerprint, saved.started_at, saved.second) if saved else Bookmark()

        def advance(finished: bool) -> None:
            seen = {"size": file.size, "modified": file.modified, "finished": finished}
            self._progress.cursors[key] = seen | asdict(bookmark)

        try:
            if not file.is_still:
                with closing(recording_keyframes(file, self._source.timeout, bookmark, self._wants)) as keyframes:
                    for keyframe in keyframes:
                        if keyframe.frame:
                            self._examine(keyframe.frame)
                        bookmark = keyframe.bookmark
                        advance(finished=False)
                        self._progress.save_if_due(keyframe.time)
            elif self._wants(file.time):
                self._examine(read_still(file, self._source.timeout))
        except CameraError as error:
            if error.state == "stalled":
                raise
            self._problems.append(str(error))
            if error.state != "unreadable":  # the fault is not in the file, so the next harvest tries again
                return
        advance(finished=True)

    def _group(self, moment: datetime) -> str:
        return hour_group(self._camera.plant, self._camera.area or self._camera.name, moment)

    def _wants(self, moment: datetime) -> bool:
        """Decided from the time alone, so a val or test frame that the audit passes over is not even decoded."""
        if split_of(self._group(moment)) == "train" or self._audit.draws(moment):
            return True
        self._count("held_out", moment)
        return False

    def _examine(self, frame: CameraFrame) -> None:
        split = split_of(self._group(frame.captured_at))
        if split != "train":
            self._count("held_out", frame.captured_at)
            self._audit.record(frame.captured_at)
            row = self._describe(frame)
            self._store.frames.put(row.pop("jpeg"))
            row.update(origin="audit", split=split, probability=self._audit.probability, reason=AUDIT_REASON)
            self._progress.audit_frames.append(row)
            return
        scene = thumbnail(frame.pixels)
        change = find_change(self._progress.scene, scene, len(frame.pixels))
        self._count("scored" if change else "unchanged", frame.captured_at)
        if change is None:
            return
        scored = self._champions.score(self._camera.fleet, frame.pixels, change)
        self._progress.scene = scene
        if scored.hardness.score >= self._settings.min_hardness:
            verdict = {"hardness": scored.hardness.score, "reason": scored.hardness.reason, "scored_by": scored.model}
            extras = {"predictions": scored.predictions.to_rows(), "day": frame.captured_at.astimezone(UTC).date()}
            self._progress.hard_cases.append(self._describe(frame) | verdict | extras)

    def _count(self, outcome: str, moment: datetime) -> None:
        self._counts["examined"] += 1
        self._counts[outcome] += 1
        self._progress.last_frame_at = max(moment, self._progress.last_frame_at or moment)

    def _describe(self, frame: CameraFrame) -> Row:
        jpeg = frame.jpeg or encode_jpeg(frame.pixels)
        return {
            "id": hash_bytes(jpeg),
            "jpeg": jpeg,
            "width": frame.pixels.shape[1],
            "height": frame.pixels.shape[0],
            "group": self._group(frame.captured_at),
            "plant": self._camera.plant,
            "camera": self._camera.name,
            "captured_at": frame.captured_at,
            "night": frame.captured_at.astimezone(self._source.zone).hour not in DAYTIME or is_grey(frame.pixels),
        }
