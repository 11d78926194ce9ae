"""RTSP cameras."""

import time
from collections.abc import Callable, Generator, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, cast

import av

from pipeline.cameras.deadline import stall
from pipeline.cameras.decoding import OnPacket, VideoFrame, decode, explained, groups, seconds_at, video_packets
from pipeline.cameras.sources import CameraFrame, Source, connection_error
from pipeline.core.images import MAX_PIXELS

if TYPE_CHECKING:
    from pipeline.cameras.decoding import Packet

_OPTIONS = {
    "allowed_media_types": "video",
    "fpsprobesize": "0",
    "buffer_size": "4000000",  # over UDP, a keyframe comes as one volley that overruns the default
}


def rtsp_frames(source: Source, keyframes_only: bool, on_packet: OnPacket | None) -> Generator[CameraFrame, None, None]:
    """From the next keyframe on, until a `CameraError`."""
    return explained(_frames(source, keyframes_only, on_packet), source)


def _frames(source: Source, keyframes_only: bool, on_packet: OnPacket | None) -> Generator[CameraFrame, None, None]:
    last_frame = time.monotonic()

    def check_deadline() -> None:  # packets without pictures would keep this thread and its connection for ever
        if time.monotonic() - last_frame > source.timeout:
            raise stall(source, source.timeout)

    def watched(packets: Iterator["Packet"]) -> Iterator["Packet"]:
        for packet in packets:
            check_deadline()
            if on_packet:
                on_packet(packet)
            yield packet

    options = _OPTIONS | {"rtsp_transport": source.transport}
    if keyframes_only:  # probing decodes frames to learn what a keyframe says by itself
        options["probesize"] = "32"
    with av.open(source.address_with_login(), options=options, timeout=source.timeout) as container:
        packets = watched(video_packets(container, source, check_deadline))
        for frame in _keyframes(source, packets) if keyframes_only else _every_frame(source, packets):
            yield frame
            last_frame = time.monotonic()
    raise connection_error(source, "disconnected")


def _every_frame(source: Source, packets: Iterator["Packet"]) -> Iterator[CameraFrame]:
    index = 0
    for packet in packets:
        for picture in decode(packet):
            seconds = seconds_at(picture.pts, index, packet.stream)
            yield VideoFrame(picture, datetime.now(UTC), seconds, index, str(source), source.masks)
            index += 1


def _keyframes(source: Source, packets: Iterator["Packet"]) -> Iterator[CameraFrame]:
    for group in groups(packets, _own_decoders):
        moment = datetime.now(UTC) - timedelta(seconds=time.monotonic() - group.read_at)
        if picture := group.keyframe():
            yield VideoFrame(picture, moment, group.seconds, group.index, str(source), source.masks, group)


def _own_decoders(stream: av.VideoStream) -> Callable[[], av.VideoCodecContext]:
    """A new decoder costs no time, while a kept one holds some 15 MB for each camera."""
    return partial(_new_decoder, stream.codec_context.name, stream.codec_context.extradata)


def _new_decoder(codec: str, extradata: bytes | None) -> av.VideoCodecContext:
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(codec, "r"))
    decoder.extradata, decoder.thread_count = extradata, 1
    decoder.options = {"max_pixels": str(MAX_PIXELS), "err_detect": "explode"}
    return decoder
