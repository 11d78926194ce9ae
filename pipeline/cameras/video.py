"""Decoding recordings and RTSP streams with PyAV."""

import errno
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar, cast

import av
import numpy as np
from av.container import InputContainer

from pipeline.cameras.deadline import stall, within
from pipeline.cameras.files import MediaFile
from pipeline.cameras.sources import CameraError, CameraFrame, Fault, Source
from pipeline.core.files import hash_bytes
from pipeline.core.images import MAX_PIXELS, Pixels

if TYPE_CHECKING:
    Packet: TypeAlias = av.Packet[av.VideoStream]

Item = TypeVar("Item")

# These store no packet lengths, so nothing tells whether the last packet of a file is whole.
_UNFRAMED = ("mpegts", "mpeg", "h264", "hevc")
# Left alone, FFmpeg plays text files as video, and follows a playlist to wherever it points.
_FILE_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": ",".join(("mov", "matroska", "avi", "flv", "asf", "dhav", "mjpeg", "gif", *_UNFRAMED)),
}
_STREAM_OPTIONS = {"rtsp_transport": "tcp", "allowed_media_types": "video", "fpsprobesize": "0"}


@dataclass(frozen=True)
class Bookmark:
    """How far a recording has been read."""

    fingerprint: str | None = None
    """Of the first keyframe: it tells a file that grew from another one with the same name."""
    started_at: datetime | None = None
    second: int = -1
    """The last second of footage that gave a keyframe."""


@dataclass(frozen=True)
class Keyframe:
    """A step through a recording."""

    bookmark: Bookmark
    time: datetime
    frame: CameraFrame | None
    """None if it was read before, is not wanted or is damaged. Skipping hours of footage is then no stall."""


def stream_frames(source: Source, *, keyframes_only: bool = False) -> Generator[CameraFrame, None, None]:
    """A live stream from its next keyframe on. It never ends, except with a `CameraError`."""
    if not source.url.lower().startswith(("rtsp://", "rtsps://")):
        raise CameraError(source, "unreadable", "only rtsp:// and rtsps:// streams, files and folders can be read.")
    return within(source.timeout, source, _explained(_stream(source, keyframes_only), source))


def recording_frames(file: MediaFile, timeout: float) -> Generator[CameraFrame, None, None]:
    """Every frame of a video file."""
    return within(timeout, file.path, _explained(_recording(file), Source(file.path)))


def recording_keyframes(
    file: MediaFile, timeout: float, bookmark: Bookmark, wanted: Callable[[datetime], bool]
) -> Generator[Keyframe, None, None]:
    """The keyframes after `bookmark`, at most one a second. Only those whose time is `wanted` are decoded."""
    return within(timeout, file.path, _explained(_keyframes(file, bookmark, wanted), Source(file.path)))


def _stream(source: Source, keyframes_only: bool) -> Generator[CameraFrame, None, None]:
    with av.open(source.address_with_login(), options=_STREAM_OPTIONS, timeout=source.timeout) as container:
        index, last = 0, time.monotonic()
        for packet in _packets(container, source):
            for picture in _decode_alone(packet) if keyframes_only else _decode(packet):
                yield CameraFrame(_upright(picture), datetime.now(UTC), index, str(source))
                index, last = index + 1, time.monotonic()
            if time.monotonic() - last > source.timeout:  # packets without pictures would keep this thread for ever
                raise stall(source, source.timeout)
    raise CameraError(source, "disconnected", "the stream ended. Check the camera and the network.")


def _recording(file: MediaFile) -> Generator[CameraFrame, None, None]:
    with _open_file(file) as container:
        start, index, first = _start_of(file, container), 0, None
        for packet in _packets(container, file.path):
            for picture in _decode(packet):
                seconds = _seconds(picture.pts, index, packet.stream)
                first = seconds if first is None else first
                yield CameraFrame(_upright(picture), start + timedelta(seconds=seconds - first), index, file.path)
                index += 1
    if not index:
        raise CameraError(file.path, "unreadable", "it holds no frame that can be decoded; copy it again.")


def _keyframes(
    file: MediaFile, bookmark: Bookmark, wanted: Callable[[datetime], bool]
) -> Generator[Keyframe, None, None]:
    with _open_file(file) as container:
        first = None
        packets = (packet for packet in _packets(container, file.path) if packet.size)
        for index, (packet, following) in enumerate(pairwise(chain(packets, [None]))):
            if packet is None or not packet.is_keyframe:
                continue
            if following is None and (packet.is_corrupt or container.format.name in _UNFRAMED):
                break  # perhaps half written: it is read once the file has grown
            seconds = _seconds(packet.pts, index, packet.stream)
            if first is None:
                first, fingerprint = seconds, hash_bytes(bytes(packet))
                known = bookmark.fingerprint == fingerprint
                start = (known and bookmark.started_at) or _start_of(file, container)
                done = bookmark.second if known else -1
            second, moment = round(seconds - first), start + timedelta(seconds=seconds - first)
            due = second > done and wanted(moment)
            pictures = _decode_alone(packet) if due else []
            frame = CameraFrame(_upright(pictures[0]), moment, index, file.path) if pictures else None
            if frame or not due:  # one that looks damaged near the end of a growing file gets another try
                done = max(done, second)
            yield Keyframe(Bookmark(fingerprint, start, done), moment, frame)
    if first is None:
        raise CameraError(file.path, "unreadable", "it holds no whole keyframe; copy it again.")


def _open_file(file: MediaFile) -> InputContainer:
    return av.open(str(Path(file.path).absolute()), container_options=_FILE_OPTIONS, metadata_errors="replace")


def _packets(container: InputContainer, source: object) -> Iterator["Packet"]:
    """From the first keyframe on: what comes before it decodes to grey smears."""
    stream = container.streams.video[0] if container.streams.video else None
    if stream is None or stream.codec_context is None:
        raise CameraError(source, "unreadable", "it holds no video that can be decoded. Use H.264 or H.265.")
    stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    started = False
    for packet in container.demux(stream):
        if started := started or packet.is_keyframe:
            yield packet


def _decode(packet: "Packet") -> list[av.VideoFrame]:
    try:
        return [picture for picture in packet.stream.codec_context.decode(packet) if not picture.is_corrupt]
    except av.InvalidDataError:  # one damaged packet does not end a stream
        return []


def _decode_alone(packet: "Packet") -> list[av.VideoFrame]:
    """A keyframe's picture, at once. Undrained, a decoder that expects B-frames holds it back for two keyframes."""
    if not packet.is_keyframe or packet.is_corrupt:
        return []
    decoder, pictures = packet.stream.codec_context, []
    with suppress(av.InvalidDataError):
        pictures = decoder.decode(packet) + decoder.decode(None)
    decoder.flush_buffers()
    return [picture for picture in pictures if not picture.is_corrupt]


def _upright(picture: av.VideoFrame) -> Pixels:
    pixels = np.rot90(picture.to_ndarray(format="rgb24"), round(picture.rotation / 90))
    return cast(Pixels, np.ascontiguousarray(pixels))


def _seconds(pts: int | None, index: int, stream: av.VideoStream) -> float:
    if pts is None or stream.time_base is None:  # a bare H.264 or H.265 file has no timestamps
        return index / float(stream.codec_context.framerate or 25)
    return float(pts * stream.time_base)


def _start_of(file: MediaFile, container: InputContainer) -> datetime:
    if file.named_time:
        return file.named_time
    with suppress(KeyError, ValueError):
        created = datetime.fromisoformat(container.metadata["creation_time"])
        if created.year > 2000:  # a recorder without a clock writes 1904, 1970 or 2000
            return created.replace(tzinfo=created.tzinfo or UTC)
    return file.time - timedelta(seconds=(container.duration or 0) / av.time_base)


def _explained(items: Generator[Item, None, None], source: Source) -> Generator[Item, None, None]:
    """PyAV's errors hold the password, so ours is raised after the handler, where none is chained to it."""
    try:
        yield from items
        return
    except av.FFmpegError as error:
        failure = stall(source, source.timeout) if isinstance(error, av.ExitError) else _explain(error, source)
    raise failure


def _explain(error: av.FFmpegError, source: Source) -> CameraError:
    fault: tuple[Fault, str]
    if not source.live:
        if error.errno in (errno.EACCES, errno.ENOENT, errno.EIO, errno.ESTALE, errno.EMFILE):
            fault = "unreachable", f"{error.strerror}."
        else:
            fault = "unreadable", "not an image or a video, or only part of one."
    elif isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        fault = "wrong password", "the camera refused the login. Check the username and the password."
    elif isinstance(error, av.HTTPNotFoundError | av.HTTPBadRequestError):
        fault = "not found", "the camera has no such stream. Check the path in its address."
    elif isinstance(error, ConnectionRefusedError):
        fault = "refused", "the connection was refused. Check the port, and that RTSP is switched on."
    elif isinstance(error, av.InvalidDataError | EOFError):
        fault = "unreadable", "the answer was not an RTSP stream. Check the port."
    else:
        fault = "unreachable", f"{error.strerror}. Check the host name and the network."
    return CameraError(source, *fault)
