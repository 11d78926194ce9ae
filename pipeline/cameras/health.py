"""Cameras that send pictures of no use: frozen, black, blurred or moved. An empty scene or a dark one is healthy."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, Self, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from pipeline.cameras import views
from pipeline.cameras.scenes import is_grey
from pipeline.cameras.sources import CameraFrame
from pipeline.core.files import hash_bytes
from pipeline.core.settings.cameras import Camera

FROZEN_AFTER = timedelta(minutes=1)
SETTLED_AFTER = timedelta(minutes=10)
"""A view that holds this long is the camera's own. One that never does, as on a patrol, is never `moved`."""
ADOPTED_AFTER = timedelta(days=1)
"""A new view is then accepted, unless a zone or masks were drawn on the old one."""
MIN_FRAMES = 3
DARK = 40
"""A picture whose median level is lower counts as night."""
MIN_RANGE = 10
"""Levels from the darkest spot to the brightest, below which a dark picture shows nothing."""
USUAL_CONTRAST = 50
"""A standard deviation of levels. A duller picture is stretched towards it before its edges are picked."""
MIN_SHARPNESS, AMPLE_SHARPNESS, KEPT_SHARPNESS = 1.6, 2.6, 0.6
"""Between the first two, a picture must keep the third as a share of its camera's usual sharpness.

Photos score 2.8 or more, a view of bare walls 1.8, and a 1080p frame under a Gaussian blur of 8 px about 2.1.
"""

Sickness = Literal["frozen", "black", "blurred", "moved"]
CAUSES: dict[Sickness, str] = {
    "frozen": "It repeats one picture exactly. Restart the camera or its recorder.",
    "black": "Its picture is black. Check the lens, the lighting and the infrared lamp.",
    "blurred": "Its picture has no sharp edge. Clean the lens, or focus it.",
    "moved": "It shows another view. Turn it back, or check its zone and masks and run `helmetloop cameras accept`.",
}


@dataclass(frozen=True)
class Ailment:
    """What is wrong with a camera's picture, and the fix."""

    state: Sickness
    cause: str


class _Stored(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class _Run(_Stored):
    """Frames in a row that had something in common."""

    content: bytes
    first: datetime
    last: datetime
    frames: int = 1

    @classmethod
    def start(cls, content: bytes, moment: datetime) -> Self:
        return cls(content=content, first=moment, last=moment)

    def extend(self, moment: datetime) -> None:
        self.last, self.frames = max(self.last, moment), self.frames + 1

    def lasted(self, span: timedelta) -> bool:
        return self.frames >= MIN_FRAMES and self.last - self.first >= span


class _Memory(_Stored):
    drawn: str
    """A hash of the zone and the masks. Whoever changes them has looked at the view."""
    state: Sickness | None = None
    picture: _Run | None = None
    """A hash of the last thumbnail."""
    sharpness: dict[str, float] = {}
    """What is usual by `day` and by `night`."""
    views: dict[str, _Run] = {}
    """The camera's own outline by `day` and by `night`."""
    newcomer: _Run | None = None
    """The outline of the latest frames, while they match neither."""
    moved_at: datetime | None = None


class Monitor:
    """Judges one camera's frames, given in order of time, against what `save` returned after earlier ones."""

    def __init__(self, camera: Camera, saved: bytes | None = None) -> None:
        self._camera = camera
        self._memory = _Memory(drawn=hash_bytes(repr((camera.zone, camera.masks)).encode()))
        if saved and (memory := _Memory.model_validate_json(saved)).drawn == self._memory.drawn:
            self._memory = memory
        self._outline_area = views.scene_area(camera.masks, views.WIDTH, views.HEIGHT)

    @property
    def ailment(self) -> Ailment | None:
        """That of the last frame."""
        state = self._memory.state
        return Ailment(state, CAUSES[state]) if state else None

    def examine(self, frame: CameraFrame) -> Ailment | None:
        """What is wrong with this frame, if anything."""
        self._memory.state = self._diagnose(frame)
        return self.ailment

    def save(self) -> bytes:
        """Up to 64 kB, with the edges of the view at 160x96 pixels."""
        return self._memory.model_dump_json().encode()

    def _diagnose(self, frame: CameraFrame) -> Sickness | None:
        grey = cast(NDArray[np.uint8], cv2.cvtColor(frame.thumbnail, cv2.COLOR_RGB2GRAY))
        area = views.scene_area(self._camera.masks, grey.shape[1], len(grey))
        frozen = self._is_frozen(frame)
        if not len(levels := grey[area]):
            return "frozen" if frozen else None
        dark = np.count_nonzero(levels < DARK) > len(levels) / 2
        if dark and np.ptp(levels) < MIN_RANGE:
            return "black"
        if frozen:
            return "frozen"
        light = "night" if dark or is_grey(frame.thumbnail) else "day"
        if not dark and self._is_blurred(sharpness(grey, area), light):  # the night may show only the glow of lamps
            return "blurred"
        return (
            "moved" if self._has_moved(views.outline_of(grey, self._outline_area), light, frame.captured_at) else None
        )

    def _is_frozen(self, frame: CameraFrame) -> bool:
        """A sensor's noise tells apart any two pictures of a still scene."""
        memory, digest = self._memory, hash_bytes(frame.thumbnail.tobytes()).encode()
        if memory.picture and memory.picture.content == digest:
            memory.picture.extend(frame.captured_at)
        else:
            memory.picture = _Run.start(digest, frame.captured_at)
        return memory.picture.lasted(FROZEN_AFTER)

    def _is_blurred(self, measured: float | None, light: str) -> bool:
        if measured is None:
            return False
        usual = self._memory.sharpness.get(light, measured)
        if measured < min(AMPLE_SHARPNESS, max(MIN_SHARPNESS, KEPT_SHARPNESS * usual)):
            return True
        self._memory.sharpness[light] = usual + 0.05 * (measured - usual)
        return False

    def _has_moved(self, outline: views.Outline, light: str, moment: datetime) -> bool:
        memory = self._memory
        settled = {name: view for name, view in memory.views.items() if view.lasted(SETTLED_AFTER)}
        slid = False
        for name in sorted(settled, key=lambda name: name != light):
            same, shift = views.compare(_unpack(settled[name].content), outline)
            if same:
                memory.newcomer = memory.moved_at = None
                memory.views[light] = _follow(memory.views.get(light), outline, moment, force=light in settled)
                return False
            slid = slid or shift is not None
        if not (slid or memory.moved_at or light in settled):
            memory.views[light] = _follow(memory.views.get(light), outline, moment)
            return False

        # A lorry may fill the picture for a moment. But masks that are out of place must not let one frame through.
        memory.newcomer = _follow(memory.newcomer, outline, moment)
        if slid or memory.newcomer.frames >= MIN_FRAMES:
            memory.moved_at = memory.moved_at or moment
        drawn_on = self._camera.masks or self._camera.zone
        if memory.moved_at and not drawn_on and moment - memory.moved_at >= ADOPTED_AFTER:
            memory.views, memory.newcomer, memory.moved_at = {light: memory.newcomer}, None, None
        return bool(memory.moved_at or self._camera.masks)


def sharpness(grey: NDArray[np.uint8], area: NDArray[np.bool_]) -> float | None:
    """How much steeper a thumbnail's crispest edges are than once blurred; 1 if they are so already.

    Contrast plays little part, so fog is no blur. None if it has too few edges to tell.
    """
    gain = np.clip(USUAL_CONTRAST / max(float(grey[area].std()), 1), 1, 4)
    levels = grey.astype(np.float32) * float(gain)
    steepness, blurred = _gradient(levels), _gradient(cv2.GaussianBlur(levels, (0, 0), 2))
    edges = area & (steepness > 24) & (blurred > 12)
    if np.count_nonzero(edges) < 200:
        return None
    return float(np.quantile(steepness[edges] / blurred[edges], 0.98))


def _gradient(levels: cv2.typing.MatLike) -> cv2.typing.MatLike:
    return cv2.magnitude(cv2.Sobel(levels, cv2.CV_32F, 1, 0), cv2.Sobel(levels, cv2.CV_32F, 0, 1))


def _follow(view: _Run | None, outline: views.Outline, moment: datetime, force: bool = False) -> _Run:
    """Blend an outline into a view that it matches, so that shadows and seasons are followed. Else start anew."""
    if view is None or not (force or views.compare(_unpack(view.content), outline)[0]):
        return _Run.start(_pack(outline), moment)
    view.extend(moment)
    weight = max(1 / view.frames, 0.1)
    view.content = _pack((1 - weight) * _unpack(view.content) + weight * outline)
    return view


def _pack(outline: NDArray[np.floating]) -> bytes:
    return np.round(outline * (127 / max(float(np.abs(outline).max()), 1e-6))).astype(np.int8).tobytes()


def _unpack(content: bytes) -> views.Outline:
    return views.normalised(np.frombuffer(content, np.int8).reshape(views.HEIGHT, views.WIDTH).astype(np.float32))
