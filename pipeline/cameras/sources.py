"""Where frames come from, what one looks like, and how reading one fails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Literal, Self
from urllib.parse import quote
from zoneinfo import ZoneInfo

from pipeline.cameras.scenes import thumbnail
from pipeline.cameras.zones import apply_masks
from pipeline.core.errors import UserError
from pipeline.core.images import Pixels
from pipeline.core.settings.cameras import PASSWORD_MARK, Camera, Login, Polygon, split_login
from pipeline.core.settings.harvest import Harvest
from pipeline.core.workspace import Workspace

Fault = Literal["refused", "unreachable", "wrong password", "not found", "stalled", "disconnected", "unreadable"]


class CameraError(UserError):
    """A source that gives no frames, or no more."""

    def __init__(self, source: object, state: Fault, cause: str) -> None:
        super().__init__(f"{source}: {cause}")
        self.state = state


def connection_error(source: object, state: Fault) -> CameraError:
    """A fault that RTSP and HTTP cameras share, with its fix."""
    causes = {
        "wrong password": "the camera refused the login. Check the username and the password.",
        "not found": "the camera has no such stream. Check the path in its address.",
        "refused": "the connection was refused. Check the port, and that the camera serves this protocol.",
        "disconnected": "the stream ended. Check the camera and the network.",
    }
    return CameraError(source, state, causes[state])


class CameraFrame:
    """One upright picture, with its camera's privacy masks applied."""

    def __init__(
        self,
        pixels: Pixels,
        captured_at: datetime,
        index: int,
        source: str,
        jpeg: bytes | None = None,
        masks: Sequence[Polygon] = (),
    ) -> None:
        self._pixels = apply_masks(pixels, masks)
        self.height, self.width = pixels.shape[:2]
        self.captured_at = captured_at
        self.index = index
        """Counts from 0 within its file or stream."""
        self.source = source
        """The file's path, or the stream's address without its login."""
        self.jpeg = None if masks else jpeg
        """A still as `admit_image` would store it, unless a mask changed it."""
        self._thumbnail: Pixels | None = None

    @property
    def pixels(self) -> Pixels:
        """The whole picture. That of a video is converted on first use, which most frames are spared."""
        return self._pixels

    @property
    def thumbnail(self) -> Pixels:
        """A small, smoothed copy, on which change and health are judged."""
        if self._thumbnail is None:
            self._thumbnail = self._shrink()
        return self._thumbnail

    @property
    def seconds(self) -> float:
        """A clock that runs evenly from frame to frame of one file or stream. It starts anywhere."""
        return self.captured_at.timestamp()

    def burst(self, count: int = 4) -> list["CameraFrame"]:
        """Decode up to `count` frames, spread over the second after a keyframe. Other frames have none."""
        return []

    def _shrink(self) -> Pixels:
        return thumbnail(self.pixels)


@dataclass(frozen=True, repr=False)
class Source:
    """An image, a video file, a folder of either, or an RTSP or HTTP address. It prints without its login."""

    url: str
    username: str | None = None
    password: str | None = None
    zone: tzinfo = UTC
    """The time zone of timestamps in file names."""
    timeout: float = Harvest().timeout_seconds
    """The longest wait for the next frame, in seconds."""
    masks: Sequence[Polygon] = ()
    transport: str = "tcp"

    @classmethod
    def for_camera(cls, camera: Camera, password: str | None) -> Self:
        """A camera with its login, masks and transport."""
        return cls(camera.url, camera.username, password, masks=camera.masks, transport=camera.transport)

    @classmethod
    def of(cls, workspace: Workspace, camera: Camera) -> Self:
        """A camera of the inventory, with its password and its plant's time zone."""
        url = camera.url if "://" in camera.url else str(workspace.root / Path(camera.url).expanduser())
        zone = ZoneInfo(workspace.site.plants[camera.plant].timezone)
        source = cls.for_camera(camera, workspace.secrets.get(password_key(camera.name)))
        return replace(source, url=url, zone=zone, timeout=workspace.site.harvest.timeout_seconds)

    @property
    def live(self) -> bool:
        """Whether it is a stream, which has no past to resume from."""
        return "://" in self.url

    def login(self) -> Login:
        """The login, and the address with the password in the place of `PASSWORD_MARK`. Never show them."""
        url, username, password = split_login(self.url)
        username, password = self.username or username, self.password or password
        return Login(url.replace(PASSWORD_MARK, quote(password or "", "")), username, password)

    def address_with_login(self) -> str:
        """What FFmpeg connects to. Never show it."""
        url, username, password = self.login()
        scheme, rest = url.split("://", 1)
        prefix = f"{quote(username, '')}:{quote(password or '', '')}@" if username else ""
        return f"{scheme.lower()}://{prefix}{rest}"

    def __repr__(self) -> str:
        return split_login(self.url).url


def password_key(camera: str) -> str:
    """The name of a camera's password among the workspace's secrets."""
    return f"camera:{camera}"
