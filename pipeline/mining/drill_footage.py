"""Evenly spaced frames from a stretch of footage. Only the clock picks them."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta

from pipeline.cameras.files import MediaFile, OnProblem, list_files, read_still
from pipeline.cameras.readers import stream_frames
from pipeline.cameras.sources import CameraError, CameraFrame, Source
from pipeline.cameras.video import Bookmark, recording_frames, recording_keyframes
from pipeline.core.errors import UserError
from pipeline.store.tables.base import now

MAX_LENGTH = timedelta(hours=2)
MIN_STEP = timedelta(seconds=1)
KEYFRAME_GAP = timedelta(minutes=1)
"""The longest that a recording is taken to run on after its last keyframe."""
LIVE_SLACK, MAX_WAIT = timedelta(minutes=1), timedelta(days=1)
"""How long ago, and how far ahead, a drill on a live camera may start."""


@dataclass(frozen=True)
class Footage:
    """Frames that are read as they are asked for."""

    start: datetime
    end: datetime
    frames: Iterator[CameraFrame]


class _Pace:
    """Takes the first frame of each step."""

    def __init__(self, start: datetime, end: datetime, count: int) -> None:
        if end - start > MAX_LENGTH:
            raise UserError(
                f"A drill lasts {MAX_LENGTH.seconds // 3600} hours at most. Narrow it with --from and --to."
            )
        self._start, self._due, self.step = start, start, max(MIN_STEP, (end - start) / count)

    def takes(self, moment: datetime) -> bool:
        if moment < self._due:
            return False
        self._due = self._start + ((moment - self._start) // self.step + 1) * self.step
        return True


def live_footage(source: Source, start: datetime, end: datetime, count: int) -> Footage:
    """It waits for `start`."""
    if start < now() - LIVE_SLACK or end <= now():
        raise UserError("A live camera has no past. Give the recorder's file with --recording, or start --from now.")
    if start > now() + MAX_WAIT:
        raise UserError("That drill starts in more than a day. Run this command on its day.")
    pace = _Pace(start, end, count)

    def frames() -> Iterator[CameraFrame]:
        time.sleep(max(0, (start - now()).total_seconds()))
        with closing(stream_frames(source)) as stream:
            for frame in stream:
                if frame.captured_at > end:
                    return
                if pace.takes(frame.captured_at):
                    yield frame

    return Footage(start, end, frames())


def recorded_footage(
    source: Source, start: datetime | None, end: datetime | None, count: int, on_problem: OnProblem
) -> Footage:
    """From a file or a folder; all of it where a bound is not given."""
    files = sorted(list_files(source, on_problem), key=lambda file: file.time)
    # A file's time is its start or its end, so the range may reach into one more on each side.
    first = max(0, bisect_left(files, start, key=lambda file: file.time) - 1) if start else 0
    last = bisect_right(files, end, key=lambda file: file.time) + 1 if end else len(files)
    times = {file.path: _times(file, source, on_problem) for file in files[first:last]}
    readable = [file for file in files[first:last] if times[file.path]]
    if not readable:
        raise UserError(f"{source} holds no image or video that can be read.")
    earliest, latest = min(times[file.path][0] for file in readable), max(times[file.path][-1] for file in readable)
    begin = start or earliest
    finish = end or max(begin, latest)
    pace = _Pace(begin, finish, count)

    def wanted(moment: datetime) -> bool:
        return (end is None or moment <= end) and pace.takes(moment)

    def frames_of(file: MediaFile) -> Iterator[CameraFrame]:
        own = times[file.path]
        if file.is_still:
            yield from [read_still(file, source.timeout)] if wanted(file.time) else []
        elif own[1] - own[0] <= 2 * pace.step:
            keyframes = recording_keyframes(file, source.timeout, Bookmark(), wanted)
            yield from (keyframe.frame for keyframe in keyframes if keyframe.frame)
        elif own[0] <= finish and own[-1] >= begin - KEYFRAME_GAP:  # its keyframes are too few to follow a walk
            for frame in recording_frames(file, source.timeout):
                if end and frame.captured_at > end:
                    return
                if pace.takes(frame.captured_at):
                    yield frame

    def frames() -> Iterator[CameraFrame]:
        found = False
        for file in readable:
            try:
                for frame in frames_of(file):
                    found = True
                    yield frame
            except CameraError as error:
                on_problem(str(error))
        if not found:
            near = " to ".join(f"{moment.astimezone(source.zone):%Y-%m-%d %H:%M %Z}" for moment in (earliest, latest))
            raise UserError(f"{source} has no footage of that time. The nearest files run from {near}.")

    return Footage(begin, finish, frames())


def _times(file: MediaFile, source: Source, on_problem: OnProblem) -> list[datetime]:
    """Of a still, or of a recording's keyframes. A single keyframe says nothing of its length, so the end is added."""
    if file.is_still:
        return [file.time]
    try:
        times = [keyframe.time for keyframe in recording_keyframes(file, source.timeout, Bookmark(), lambda _: False)]
        if len(times) == 1:
            times.append(max(frame.captured_at for frame in recording_frames(file, source.timeout)))
        return times
    except CameraError as error:
        on_problem(str(error))
        return []
