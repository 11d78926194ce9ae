"""The last seconds of one camera, kept in memory so that an alarm's clip can start before it."""

import io
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING

import av

from pipeline.cameras.decoding import seconds_at
from pipeline.cameras.sources import CameraFrame
from pipeline.core.images import decode_image, encode_jpeg
from pipeline.core.settings.training import Preprocessing
from pipeline.core.watching import MAX_UPLOAD_BYTES
from pipeline.inference.frames import fit

if TYPE_CHECKING:
    from pipeline.cameras.decoding import Packet

MAX_BEFORE_BYTES = 12 * 2**20
MAX_CLIP_BYTES = MAX_UPLOAD_BYTES - 2 * 2**20
LAG_SECONDS = 1.0
"""Packets keep coming while the frame that alarms is examined."""
STEADY_STEPS = (-1.0, 5.0)
"""Seconds from the latest piece to the next, B-frames included. Any other step is the camera's clock being set."""
USUAL_STEP = 0.04
ENCODED = Preprocessing(size=960)
TICKS = 90_000


@dataclass(frozen=True)
class _Piece:
    """A packet, or a frame as a JPEG."""

    seconds: float
    content: bytes
    is_keyframe: bool = True


@dataclass
class _Clip:
    alarm_id: str
    until: float
    pieces: list[_Piece]
    size: int


class Recorder:
    """It copies a camera's packets. A camera that gives none, as one with masks never does, is encoded from frames.

    `on_clip` gets an alarm's id and a slow function that returns its MP4.
    """

    def __init__(self, on_clip: Callable[[str, Callable[[], bytes]], None], seconds: Callable[[], float]) -> None:
        self._on_clip, self._seconds = on_clip, seconds
        self._groups: deque[list[_Piece]] = deque()
        self._size = self._packets = 0
        self._latest = self._offset = 0.0
        self._clips: list[_Clip] = []
        self._stream: av.VideoStream | None = None
        self._template: av.VideoStream | None = None
        self._ended = False
        self._lock = threading.RLock()

    def add_packet(self, packet: "Packet") -> None:
        """Take a stream's next packet."""
        with self._lock:
            if packet.stream is not self._stream:
                self._restart()
                self._stream, self._template = packet.stream, _template_of(packet.stream)
            if self._template and packet.size:
                seconds = seconds_at(packet.pts, self._packets, packet.stream)
                self._add(_Piece(seconds, bytes(packet), packet.is_keyframe))
                self._packets += 1

    def add_frame(self, frame: CameraFrame, changed: bool) -> None:
        """Take an examined frame, which is needed only where there are no packets."""
        if self._template or not self._seconds():
            return
        with self._lock:
            if not 0 <= frame.seconds + self._offset - self._latest <= STEADY_STEPS[1]:
                self._restart()
            if changed or not self._groups:
                self._add(_Piece(frame.seconds, encode_jpeg(fit(frame.pixels, ENCODED), quality=80)))
            else:
                self._add(_Piece(frame.seconds, self._groups[-1][0].content))

    def record(self, alarm_id: str) -> None:
        """Start the clip of an alarm."""
        with self._lock:
            if self._seconds() and self._groups:
                pieces = [piece for group in self._groups for piece in group]
                self._clips.append(_Clip(alarm_id, self._latest + self._seconds(), pieces, self._size))
            if self._ended:
                self.end()

    def end(self) -> None:
        """The camera has stopped, so its clips end here."""
        with self._lock:
            self._ended = True
            for clip in list(self._clips):
                self._finish(clip)

    def _restart(self) -> None:
        self.end()
        self._groups.clear()
        self._size = self._packets = 0

    def _add(self, piece: _Piece) -> None:
        if not STEADY_STEPS[0] <= piece.seconds + self._offset - self._latest <= STEADY_STEPS[1] or not self._groups:
            self._offset = self._latest + USUAL_STEP - piece.seconds
        piece = replace(piece, seconds=piece.seconds + self._offset)
        self._latest, self._ended = max(self._latest, piece.seconds), False
        for clip in list(self._clips):
            clip.size += len(piece.content)
            if clip.size <= MAX_CLIP_BYTES:
                clip.pieces.append(piece)
            if clip.size > MAX_CLIP_BYTES or piece.seconds >= clip.until:
                self._finish(clip)
        groups = self._groups
        if piece.is_keyframe:
            groups.append([])
        if groups:
            groups[-1].append(piece)
            self._size += len(piece.content)
        start = piece.seconds - self._seconds() - LAG_SECONDS
        while self._size > MAX_BEFORE_BYTES or (len(groups) > 1 and groups[1][0].seconds <= start):
            self._size -= sum(len(old.content) for old in groups.popleft())

    def _finish(self, clip: _Clip) -> None:
        self._clips.remove(clip)
        write = partial(_copy, self._template) if self._template else _encode
        self._on_clip(clip.alarm_id, partial(write, clip.pieces))


def _template_of(stream: av.VideoStream) -> av.VideoStream | None:
    """A copy of a stream's parameters that outlives its connection. None if an MP4 cannot hold its codec."""
    try:
        return av.open(io.BytesIO(), "w", "mp4").add_stream_from_template(stream, opaque=True)
    except ValueError:
        return None


def _copy(template: av.VideoStream, pieces: Sequence[_Piece]) -> bytes:
    # Cameras leave decoding times out or get them wrong, so they are made anew from the order of showing.
    shown = _ticks(pieces)
    ordered = _rising(sorted(shown))
    delay = max(decoded - due for decoded, due in zip(ordered, shown, strict=True))
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp4") as container:
        stream = container.add_stream_from_template(template, opaque=True, time_base=Fraction(1, TICKS))
        for piece, due, decoded in zip(pieces, shown, ordered, strict=True):
            packet = av.Packet(piece.content)
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, TICKS), piece.is_keyframe
            packet.pts, packet.dts, packet.duration = due, decoded - delay, max(1, ordered[-1] // len(pieces))
            container.mux(packet)
    return buffer.getvalue()


def _encode(pieces: Sequence[_Piece]) -> bytes:
    height, width = decode_image(pieces[0].content).shape[:2]
    times = _rising(_ticks(pieces))
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp4") as container:
        stream = container.add_stream("libx264", options={"preset": "ultrafast", "threads": "1"})
        stream.width, stream.height = width + width % 2, height + height % 2
        stream.codec_context.time_base = stream.time_base = Fraction(1, TICKS)
        for piece, due in zip(pieces, times, strict=True):
            picture = av.VideoFrame.from_ndarray(decode_image(piece.content), format="rgb24")
            picture.pts, picture.time_base = due, Fraction(1, TICKS)
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
    return buffer.getvalue()


def _ticks(pieces: Sequence[_Piece]) -> list[int]:
    start = min(piece.seconds for piece in pieces)
    return [round((piece.seconds - start) * TICKS) for piece in pieces]


def _rising(times: Sequence[int]) -> list[int]:
    rising: list[int] = []
    for time in times:
        rising.append(max(time, rising[-1] + 1) if rising else time)
    return rising
