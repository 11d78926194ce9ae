"""Reading one camera's new footage."""

import os
import threading
import time
from contextlib import closing, suppress
from dataclasses import asdict
from typing import Any
from urllib.parse import quote

from pipeline.cameras.files import MediaFile, list_files, read_still
from pipeline.cameras.sampling import sample_stream
from pipeline.cameras.sources import CameraError, CameraFrame, Source
from pipeline.cameras.video import Bookmark, recording_keyframes
from pipeline.core.files import printable
from pipeline.core.settings.cameras import Camera
from pipeline.mining.champions import Champions
from pipeline.mining.progress import Progress, Superseded
from pipeline.store.store import Store
from pipeline.store.tables.base import now

MAX_PROBLEMS = 20

# Decoders of recordings take memory and never wait for a camera, so more of them at once would gain nothing.
# A dead share fails while it is listed, before it takes a turn.
_open_files = threading.Semaphore(8)


class Visit:
    """One read of one camera."""

    def __init__(self, store: Store, camera: Camera, champions: Champions) -> None:
        self._camera = camera
        self._settings = store.workspace.site.harvest
        self._source = Source.of(store.workspace, camera)
        self._progress = Progress(store, camera, champions)
        self._examiner = self._progress.examiner
        self._problems: list[str] = []
        self._failure: CameraError | None = None

    def run(self, delay: float = 0) -> dict[str, Any]:
        """Read what is new, record the camera's health, and report. A live camera is first asked after `delay`."""
        with suppress(Superseded):
            try:
                self._watch_stream(delay) if self._source.live else self._read_files()
            except CameraError as error:
                self._failure = error
            self._progress.save(**self._health(), checked_at=now(), unread_from=None)
        problems = [printable(problem) for problem in self._problems[:MAX_PROBLEMS]]
        if more := len(self._problems[MAX_PROBLEMS:]):
            problems.append(f"{self._source}: {more} more files cannot be read.")
        return {"camera": self._camera.name, **self._health(), **self._examiner.counts, "problems": problems}

    def _health(self) -> dict[str, str]:
        if self._failure:
            return {"state": self._failure.state, "cause": printable(str(self._failure))}
        ailment = self._examiner.monitor.ailment
        return asdict(ailment) if ailment else {"state": "ok", "cause": ""}

    def _watch_stream(self, delay: float) -> None:
        time.sleep(delay)
        for sample in sample_stream(self._source, self._settings.sample_seconds, self._settings.watch_seconds):
            self._failure = sample if isinstance(sample, CameraError) else None
            if isinstance(sample, CameraFrame) and self._examiner.wants(sample.captured_at):
                self._examiner.examine(sample, live=True)
            del sample  # or every camera would hold its last picture while it waits for the next
            self._progress.save(**self._health(), checked_at=now())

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
        if self._examiner.last_frame_at is None:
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
                with closing(
                    recording_keyframes(file, self._source.timeout, bookmark, self._examiner.wants)
                ) as keyframes:
                    for keyframe in keyframes:
                        if keyframe.frame:
                            self._examiner.examine(keyframe.frame)
                        bookmark = keyframe.bookmark
                        advance(finished=False)
                        self._progress.save_if_due(keyframe.time)
            elif self._examiner.wants(file.time):
                self._examiner.examine(read_still(file, self._source.timeout))
        except CameraError as error:
            if error.state == "stalled":
                raise
            self._problems.append(str(error))
            if error.state != "unreadable":  # the fault is not in the file, so the next harvest tries again
                return
        advance(finished=True)
