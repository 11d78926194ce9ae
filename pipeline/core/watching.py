"""What a hub and its devices say to each other about cameras: what to watch, and what was seen."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, Base64Bytes, Field, StringConstraints, field_validator

from pipeline.core.messages import Count, Digest, Message
from pipeline.core.settings.base import Settings, Slug
from pipeline.core.settings.cameras import Camera
from pipeline.core.settings.edge import Edge
from pipeline.core.settings.harvest import Harvest

MAX_UPLOAD_BYTES = 32 * 2**20

Medium = Literal["snapshot", "clip"]
AlarmId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
Share = Annotated[float, Field(ge=0, le=1)]
Box = tuple[float, float, float, float]
Side = Annotated[int, Field(ge=1, le=100_000)]


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))


Text = Annotated[str, StringConstraints(max_length=5000), AfterValidator(_printable)]
"""It ends up on somebody's terminal."""


class WatchedCamera(Message):
    """A camera of the inventory, with all that it takes to read it."""

    camera: Camera
    password: str | None = Field(None, repr=False)
    timezone: str = "UTC"

    @field_validator("camera", mode="before")
    @classmethod
    def _drop_later_keys(cls, camera: object) -> object:
        return _known_keys(camera, Camera)


class Silence(Message):
    """A mute, as a device enforces it."""

    camera: str
    spot: Box | None = None
    """In shares of the frame's width and height. None is the whole camera."""
    since: AwareDatetime
    until: AwareDatetime

    def covers(self, camera: str, x: float, y: float, moment: datetime) -> bool:
        """Whether it holds at that point. A clock that was reset to the past mutes nothing."""
        left, top, right, bottom = self.spot or (0, 0, 1, 1)
        return camera == self.camera and self.since <= moment < self.until and left <= x <= right and top <= y <= bottom


class Orders(Message):
    """What one device is to do."""

    cameras: list[WatchedCamera] = Field(default_factory=list)
    mutes: list[Silence] = Field(default_factory=list)
    settings: Edge = Edge()
    min_hardness: float = Harvest().min_hardness
    audit_chances: dict[str, Share] = Field(default_factory=dict)
    """By camera, for `slot_is_drawn`."""

    @field_validator("settings", mode="before")
    @classmethod
    def _drop_later_keys(cls, settings: object) -> object:
        return _known_keys(settings, Edge)


class AlarmMessage(Message):
    """One person seen with a bare head. The local action, a webhook, MQTT and the hub all get this."""

    id: AlarmId
    device: Slug
    camera: Text
    plant: Text | None = None
    raised_at: AwareDatetime
    """When the frame was taken, by the device's clock."""
    model: Digest
    score: Share
    box: Box
    width: Side
    height: Side
    held_back: Count = 0
    """People whom the camera's rate limit kept from alarming since its last alarm."""
    frame: Digest | None = None
    """The hash of the snapshot. The local action runs before there is one."""


class Prediction(Message):
    """A row of `Detections.to_rows`."""

    label: Text
    score: Share
    box: Box


class FrameMessage(Message):
    """A frame for labelling. As such, it is one that the audit drew."""

    camera: str
    captured_at: AwareDatetime
    jpeg: Base64Bytes = Field(repr=False)


class HardCaseMessage(FrameMessage):
    """A frame that a device's model found hard."""

    model: Digest
    hardness: Share
    reason: Text
    predictions: list[Prediction] = Field(max_length=1000)


def _known_keys(fields: Any, model: type[Settings]) -> object:
    """Settings refuse an unknown key, but a later hub may send one."""
    if isinstance(fields, dict):
        return {key: value for key, value in fields.items() if key in model.model_fields}
    return fields
