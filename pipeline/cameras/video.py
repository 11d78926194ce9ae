"""Decoding recordings."""

from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import av
from av.container import InputContainer

from pipeline.cameras.deadline import within
from pipeline.cameras.decoding import (
    Decoders,
    OnPacket,
    VideoFrame,
    decode,
    explained,
    groups,
    seconds_at,
    video_packets,
)
from pipeline.cameras.files import MediaFile
from pipeline.cameras.sources import CameraError, CameraFrame, Source
from pipeline.core.files import hash_bytes

# These store no packet lengths, so nothing tells whether the last packet of a file is whole.
_UNFRAMED = ("mpegts", "mpeg", "h264", "hevc")
# Left alone, FFmpeg plays text files as video, and follows a playlist to wherever it points.
_FILE_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": ",".join(("mov", "matroska", "avi", "flv", "asf", "dhav", "mjpeg", "gif", *_UNFRAMED)),
}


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


def recording_frames(
    file: MediaFile, timeout: float, on_packet: OnPacket | None = None
) -> Generator[CameraFrame, None, None]:
    """Every frame of a video file."""
    return within(timeout, file.path, explained(_recording(file, on_packet), Source(file.path)))


def recording_keyframes(
    file: MediaFile, timeout: float, bookmark: Bookmark, wanted: Callable[[datetime], bool]
) -> Generator[Keyframe, None, None]:
    """The keyframes after `bookmark`, at most one a second. Only those whose time is `wanted` are decoded."""
    return within(timeout, file.path, explained(_keyframes(file, bookmark, wanted), Source(file.path)))


def _recording(file: MediaFile, on_packet: OnPacket | None) -> Generator[CameraFrame, None, None]:
    with _open_file(file) as container:
        start, index, first = _start_of(file, container), 0, None
        for packet in video_packets(container, file.path):
            if on_packet:
                on_packet(packet)
            for picture in decode(packet):
                seconds = seconds_at(picture.pts, index, packet.stream)
                first = seconds if first is None else first
                moment = start + timedelta(seconds=seconds - first)
                yield VideoFrame(picture, moment, seconds, index, file.path, file.masks)
                index += 1
    if not index:
        raise CameraError(file.path, "unreadable", "it holds no frame that can be decoded; copy it again.")


def _keyframes(
    file: MediaFile, bookmark: Bookmark, wanted: Callable[[datetime], bool]
) -> Generator[Keyframe, None, None]:
    with _open_file(file) as container:
        first = None
        for group in groups(video_packets(container, file.path), _stream_decoder):
            packet = group.packets[0]
            if group.cut_off and len(group.packets) == 1 and (packet.is_corrupt or container.format.name in _UNFRAMED):
                break  # perhaps half written: it is read once the file has grown
            if first is None:
                first, fingerprint = group.seconds, hash_bytes(bytes(packet))
                known = bookmark.fingerprint == fingerprint
                start = (known and bookmark.started_at) or _start_of(file, container)
                done = bookmark.second if known else -1
            second, moment = round(group.seconds - first), start + timedelta(seconds=group.seconds - first)
            due, frame = second > done and wanted(moment), None
            if due and (picture := group.keyframe()):
                frame = VideoFrame(picture, moment, group.seconds, group.index, file.path, file.masks, group)
            if frame or not due:  # one that looks damaged near the end of a growing file gets another try
                done = max(done, second)
            yield Keyframe(Bookmark(fingerprint, start, done), moment, frame)
    if first is None:
        raise CameraError(file.path, "unreadable", "it holds no whole keyframe; copy it again.")


def _stream_decoder(stream: av.VideoStream) -> Decoders:
    """The stream's own, which alone knows how a phone's video is turned."""
    decoder = stream.codec_context
    return lambda: decoder


def _open_file(file: MediaFile) -> InputContainer:
    return av.open(str(Path(file.path).absolute()), container_options=_FILE_OPTIONS, metadata_errors="replace")


def _start_of(file: MediaFile, container: InputContainer) -> datetime:
    if file.named_time:
        return file.named_time
    with suppress(KeyError, ValueError):
        created = datetime.fromisoformat(container.metadata["creation_time"])
        if created.year > 2000:  # a recorder without a clock writes 1904, 1970 or 2000
            return created.replace(tzinfo=created.tzinfo or UTC)
    return file.time - timedelta(seconds=(container.duration or 0) / av.time_base)
