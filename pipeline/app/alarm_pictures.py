"""An alarm's snapshot and clip as people see them: with the camera's present masks."""

import io
import threading
from functools import lru_cache
from pathlib import Path
from typing import get_args

from pipeline.app.alarms import camera_of, media_path
from pipeline.app.drawings import open_video
from pipeline.cameras.readers import open_frames
from pipeline.cameras.sources import CameraError, Source
from pipeline.cameras.zones import apply_masks
from pipeline.core.detections import HEAD, Detections
from pipeline.core.drawing import draw_detections
from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.images import Pixels, decode_image, encode_jpeg
from pipeline.core.watching import Medium
from pipeline.store.store import Store
from pipeline.store.tables.alarms import Alarm

_encoding = threading.Lock()
"""A player asks for one clip several times at once, and devices' requests need the cores too."""


def masked_snapshot(store: Store, alarm: Alarm) -> Pixels:
    """With the camera's present masks, which may be newer than the alarm."""
    masks = camera.masks if (camera := camera_of(store, alarm)) else []
    return apply_masks(decode_image(_held(store, alarm, "snapshot").read_bytes()), masks)


def drawn_snapshot(store: Store, alarm: Alarm) -> Pixels:
    """The masked snapshot with the alarm's box."""
    return draw_detections(masked_snapshot(store, alarm), Detections.of([alarm.box], [HEAD], [alarm.score]))


def masked_clip(store: Store, alarm: Alarm) -> bytes:
    """The MP4, encoded anew if the camera has masks. The stored one stays, so a wrong mask destroys nothing."""
    path, camera = _held(store, alarm, "clip"), camera_of(store, alarm)
    if camera is None or not camera.masks:
        return path.read_bytes()
    try:
        with _encoding:
            return _encode_masked(path, tuple(map(tuple, camera.masks)))
    except CameraError:
        raise UserError(f"The clip of alarm {alarm.id[:12]} cannot be decoded, so it cannot be masked.") from None


def save_media(store: Store, alarm: Alarm, folder: Path) -> list[Path]:
    """Copy out what the hub has of an alarm: the snapshot with its box, and the clip, both masked."""
    held: list[Medium] = [medium for medium in get_args(Medium) if getattr(alarm, medium)]
    if not held:
        cause = "were erased" if alarm.erased_at else "have not come from its device"
        raise UserError(f"The pictures of alarm {alarm.id[:12]} {cause}.")
    saved = []
    for medium in held:
        content = masked_clip(store, alarm) if medium == "clip" else encode_jpeg(drawn_snapshot(store, alarm))
        saved.append(folder / media_path(store, alarm.id, medium).name)
        write_atomically(saved[-1], content, private=True)
    return saved


def _held(store: Store, alarm: Alarm, medium: Medium) -> Path:
    path = media_path(store, alarm.id, medium)
    if alarm.erased_at or not getattr(alarm, medium) or not path.exists():
        raise UserError(f"The hub has no {medium} of alarm {alarm.id[:12]}.")
    return path


@lru_cache(maxsize=4)  # in memory: a copy on disk could outlive an erasure
def _encode_masked(clip: Path, masks: tuple[tuple[tuple[float, float], ...], ...]) -> bytes:
    from pipeline.edge.clips import ENCODED  # slow, and only clips need it
    from pipeline.inference.frames import fit

    encoded = io.BytesIO()
    with open_video(encoded) as add:
        for frame in open_frames(Source(str(clip), masks=[list(mask) for mask in masks])):
            add(fit(frame.pixels, ENCODED), frame.captured_at)
    return encoded.getvalue()
