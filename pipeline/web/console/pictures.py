"""Pictures of cameras and alarms. All get their camera's present masks, which may be newer than they are."""

import re
from typing import Annotated, cast

import cv2
import numpy as np
from fastapi import Header, Response
from sqlalchemy import select

from pipeline.app.alarm_pictures import drawn_snapshot, masked_clip, masked_snapshot
from pipeline.app.alarms import find_alarm
from pipeline.cameras.sampling import latest_frame
from pipeline.cameras.scenes import thumbnail_size
from pipeline.cameras.sources import Source
from pipeline.cameras.zones import apply_masks
from pipeline.core.images import Pixels, decode_image, encode_jpeg, resize
from pipeline.core.watching import AlarmId
from pipeline.mining.rows import camera_named
from pipeline.store.tables.cameras import CameraState
from pipeline.store.tables.frames import Frame
from pipeline.web.console.access import Engineer
from pipeline.web.console.pages import new_router
from pipeline.web.settings import CurrentStore

router = new_router()

QUALITY = 85
CLOSE_UP = 480, 300
CLOSE_UP_HEADS = 6
"""A close-up is this many heads high, to show the person too."""


@router.get("/camera/thumbnail")
def thumbnail(store: CurrentStore, name: str) -> Response:
    """What the harvest last saw, or else the newest frame that a device sent. No camera is contacted."""
    camera = camera_named(store.workspace.site, name)
    with store.read() as session:
        scene = session.scalar(select(CameraState.scene).where(CameraState.name == name))
        newest = select(Frame.id).where(Frame.camera == name).order_by(Frame.captured_at.desc()).limit(1)
        frame = None if scene else session.scalar(newest)
    if scene:  # the harvest writes its RGB as if it were OpenCV's BGR, so it reads back as RGB
        pixels = cast(Pixels, cv2.imdecode(np.frombuffer(scene, np.uint8), cv2.IMREAD_COLOR))
    elif frame:
        pixels = decode_image(store.frames.get(frame))
        pixels = resize(pixels, *thumbnail_size(pixels.shape[1], pixels.shape[0]))
    else:
        return Response(status_code=204)
    return _jpeg(apply_masks(pixels, camera.masks))


@router.post("/camera/snapshot")
def snapshot(store: CurrentStore, _: Engineer, name: str) -> Response:
    """A frame from the camera now. It is stored nowhere, so masks can be drawn before anything is."""
    return _jpeg(latest_frame(Source.of(store.workspace, camera_named(store.workspace.site, name))).pixels)


@router.get("/alarms/{alarm}/snapshot")
def alarm_snapshot(store: CurrentStore, alarm: AlarmId) -> Response:
    """The whole frame, with the box."""
    return _jpeg(drawn_snapshot(store, find_alarm(store, alarm)))


@router.get("/alarms/{alarm}/close-up")
def close_up(store: CurrentStore, alarm: AlarmId) -> Response:
    """The person, large enough to tell whether they wear a helmet."""
    row = find_alarm(store, alarm)
    pixels = masked_snapshot(store, row)
    frame, shape = np.array(pixels.shape[1::-1]), np.array(CLOSE_UP)
    corners = np.reshape(row.box, (2, 2)).clip(0, frame)
    wanted = max(CLOSE_UP_HEADS * np.ptp(corners, axis=0).max() / shape[1], 0.25)
    size = np.maximum(1, shape * min(wanted, *(frame / shape))).astype(int)
    start = (corners.mean(axis=0) - size * (0.5, 0.35)).clip(0, frame - size).astype(int)
    crop = resize(pixels[start[1] : start[1] + size[1], start[0] : start[0] + size[0]], *CLOSE_UP)
    # A little outside the box, and without a caption, so that nothing covers the head.
    top_left, bottom_right = ((corners - start) * shape / size + [[-6], [6]]).astype(int).tolist()
    return _jpeg(cast(Pixels, cv2.rectangle(crop.copy(), top_left, bottom_right, (255, 60, 60), 2)))


@router.get("/alarms/{alarm}/clip")
def clip(store: CurrentStore, alarm: AlarmId, part: Annotated[str, Header(alias="range")] = "") -> Response:
    """Whole, or the range of bytes that a player asks for: without those it cannot seek, and Safari does not play."""
    content, headers = masked_clip(store, find_alarm(store, alarm)), {"Accept-Ranges": "bytes"}
    asked = re.fullmatch(r"bytes=(\d{1,12})-(\d{0,12})", part)
    span = asked and range(len(content))[int(asked[1]) : int(asked[2] or len(content)) + 1]
    if not span:
        return Response(content, 200, headers, "video/mp4")
    headers["Content-Range"] = f"bytes {span[0]}-{span[-1]}/{len(content)}"
    return Response(content[span.start : span.stop], 206, headers, "video/mp4")


def _jpeg(pixels: Pixels) -> Response:
    return Response(encode_jpeg(pixels, QUALITY), media_type="image/jpeg")
