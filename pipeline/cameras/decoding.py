"""From packets to frames with PyAV, for recordings and RTSP streams alike."""

import errno
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, TypeAlias, TypeVar, cast

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from pipeline.cameras.deadline import stall
from pipeline.cameras.scenes import thumbnail, thumbnail_size
from pipeline.cameras.sources import CameraError, CameraFrame, Source, connection_error
from pipeline.cameras.zones import apply_masks
from pipeline.core.images import MAX_PIXELS, Pixels
from pipeline.core.settings.cameras import Polygon

if TYPE_CHECKING:
    Packet: TypeAlias = av.Packet[av.VideoStream]

Item = TypeVar("Item")
OnPacket = Callable[["Packet"], None]
Decoders = Callable[[], av.VideoCodecContext]

BURST_SECONDS = 1.0
MAX_BURST_PACKETS = 120


@dataclass(frozen=True)
class Group:
    """A keyframe's packet and those of the second after it. They decode without any other."""

    packets: list["Packet"]
    index: int
    seconds: float
    decoder: Decoders
    time_base: float
    frame_rate: float
    read_at: float = field(default_factory=time.monotonic)
    cut_off: bool = False
    """The input ended inside it, so its last packet may be only partly there."""

    def keyframe(self) -> av.VideoFrame | None:
        """None if it is damaged."""
        return next(self.pictures(1), None)

    def pictures(self, packets: int) -> Iterator[av.VideoFrame]:
        """Those of the first `packets`, up to any damage, which would smear all that follows."""
        decoder = self.decoder()
        decoder.flush_buffers()
        with suppress(av.InvalidDataError):
            # Undrained, a decoder that expects B-frames holds a keyframe back until two more have come.
            for packet in [*self.packets[:packets], None]:
                if packet is not None and packet.is_corrupt:
                    return
                for picture in decoder.decode(packet):
                    if picture.is_corrupt:
                        return
                    yield picture


class _Converters(threading.local):
    """Setting one up for a size costs more than a conversion, and one cannot serve two threads."""

    def __init__(self) -> None:
        self.whole, self.small = VideoReformatter(), VideoReformatter()


_converters = _Converters()


class VideoFrame(CameraFrame):
    """It is converted to RGB only on use, since most frames are only compared as thumbnails."""

    def __init__(
        self,
        picture: av.VideoFrame,
        captured_at: datetime,
        seconds: float,
        index: int,
        source: str,
        masks: Sequence[Polygon],
        group: Group | None = None,
    ) -> None:
        self.picture = picture
        """As decoded: neither upright nor masked, so never store or show it."""
        self._seconds, self._masks, self._group = seconds, masks, group
        self._turns = round(picture.rotation / 90)
        self.width, self.height = (picture.width, picture.height)[:: -1 if self._turns % 2 else 1]
        self.captured_at, self.index, self.source = captured_at, index, source
        self.jpeg = self._thumbnail = None
        self._converted: Pixels | None = None

    @property
    def pixels(self) -> Pixels:
        if self._converted is None:
            self._converted = self._convert(_converters.whole, self.picture.width, self.picture.height)
        return self._converted

    @property
    def seconds(self) -> float:
        return self._seconds

    def burst(self, count: int = 4) -> list[CameraFrame]:
        if (group := self._group) is None:
            return []
        whole = len(group.packets) - group.cut_off
        wanted = {round(step * (whole - 1) / count) for step in range(1, count + 1)} - {0}
        frames: list[CameraFrame] = []
        for place, picture in enumerate(group.pictures(whole) if whole > 1 else []):
            if place in wanted:
                later = place / group.frame_rate
                if picture.pts is not None and self.picture.pts is not None:
                    later = (picture.pts - self.picture.pts) * group.time_base
                moment, seconds = self.captured_at + timedelta(seconds=later), self._seconds + later
                frames.append(VideoFrame(picture, moment, seconds, self.index + place, self.source, self._masks))
        return frames

    def _shrink(self) -> Pixels:
        return thumbnail(self._convert(_converters.small, *thumbnail_size(self.picture.width, self.picture.height)))

    def _convert(self, converter: VideoReformatter, width: int, height: int) -> Pixels:
        converted = converter.reformat(self.picture, width, height, "rgb24", interpolation="AREA", threads=1)
        upright = np.ascontiguousarray(np.rot90(converted.to_ndarray(), self._turns))
        return apply_masks(cast(Pixels, upright), self._masks)


def video_packets(
    container: InputContainer, source: object, on_wait: Callable[[], None] = lambda: None
) -> Iterator["Packet"]:
    """From the first keyframe on: what comes before it decodes to grey smears, and only calls `on_wait`."""
    stream = container.streams.video[0] if container.streams.video else None
    if stream is None or stream.codec_context is None:
        raise CameraError(source, "unreadable", "it holds no video that can be decoded. Use H.264 or H.265.")
    stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    started = False
    for packet in container.demux(stream):
        if started := started or packet.is_keyframe:
            yield packet
        else:
            on_wait()


def groups(packets: Iterator["Packet"], decoders: Callable[[av.VideoStream], Decoders]) -> Iterator[Group]:
    """Each keyframe, once the packets of its burst are in."""
    group = None
    for index, packet in enumerate(packet for packet in packets if packet.size):
        seconds = seconds_at(packet.pts, index, packet.stream)
        if group and not packet.is_keyframe:
            group.packets.append(packet)
        if group and (packet.is_keyframe or _is_full(group, seconds)):
            yield group
            group = None
        if packet.is_keyframe:
            stream = packet.stream
            group = Group([packet], index, seconds, decoders(stream), float(stream.time_base or 0), _frame_rate(stream))
    if group:
        yield replace(group, cut_off=True)


def _is_full(group: Group, seconds: float) -> bool:
    return abs(seconds - group.seconds) >= BURST_SECONDS or len(group.packets) >= MAX_BURST_PACKETS


def decode(packet: "Packet") -> list[av.VideoFrame]:
    """The next pictures of a stream that is decoded whole."""
    try:
        return [picture for picture in packet.stream.codec_context.decode(packet) if not picture.is_corrupt]
    except av.InvalidDataError:  # one damaged packet does not end a stream
        return []


def seconds_at(pts: int | None, index: int, stream: av.VideoStream) -> float:
    """A packet's or a picture's time in its stream."""
    if pts is None or stream.time_base is None:  # a bare H.264 or H.265 file has no timestamps
        return index / _frame_rate(stream)
    return float(pts * stream.time_base)


def _frame_rate(stream: av.VideoStream) -> float:
    return float(stream.codec_context.framerate or 25)


def explained(items: Generator[Item, None, None], source: Source) -> Generator[Item, None, None]:
    """PyAV's errors hold the password, so ours is raised after the handler, where none is chained to it."""
    try:
        yield from items
        return
    except av.FFmpegError as error:
        failure = _explain(error, source)
    raise failure


def _explain(error: av.FFmpegError, source: Source) -> CameraError:
    if isinstance(error, av.ExitError):
        return stall(source, source.timeout)
    if not source.live:
        if error.errno in (errno.EACCES, errno.ENOENT, errno.EIO, errno.ESTALE, errno.EMFILE):
            return CameraError(source, "unreachable", f"{error.strerror}.")
        return CameraError(source, "unreadable", "not an image or a video, or only part of one.")
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return connection_error(source, "wrong password")
    if isinstance(error, av.HTTPNotFoundError | av.HTTPBadRequestError):
        return connection_error(source, "not found")
    if isinstance(error, ConnectionRefusedError):
        return connection_error(source, "refused")
    if error.errno == errno.EPROTONOSUPPORT:
        other = "udp" if source.transport == "tcp" else "tcp"
        return CameraError(
            source, "refused", f"the camera does not send over {source.transport}. Try --transport {other}."
        )
    if isinstance(error, av.InvalidDataError | EOFError):
        return CameraError(source, "unreadable", "the answer was not an RTSP stream. Check the port.")
    return CameraError(source, "unreachable", f"{error.strerror}. Check the host name and the network.")
