"""Where frames come from, what one looks like, and how reading one fails."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Literal, Self
from urllib.parse import quote
from zoneinfo import ZoneInfo

from pipeline.core.errors import UserError
from pipeline.core.images import Pixels
from pipeline.core.settings.cameras import PASSWORD_MARK, Camera, split_login
from pipeline.core.settings.harvest import Harvest
from pipeline.core.workspace import Workspace

Fault = Literal["refused", "unreachable", "wrong password", "not found", "stalled", "disconnected", "unreadable"]


class CameraError(UserError):
    """A source that gives no frames, or no more."""

    def __init__(self, source: object, state: Fault, cause: str) -> None:
        super().__init__(f"{source}: {cause}")
        self.state = state


@dataclass(frozen=True, eq=False)
class CameraFrame:
    """One upright picture."""

    pixels: Pixels
    captured_at: datetime
    index: int
    """Counts from 0 within its file or stream."""
    source: str
    """The file's path, or the stream's address without its login."""
    jpeg: bytes | None = field(default=None, repr=False)
    """A still as `admit_image` would store it."""


@dataclass(frozen=True, repr=False)
class Source:
    """An image, a video file, a folder of either, or an RTSP address. It prints without its login."""

    url: str
    username: str | None = None
    password: str | None = None
    zone: tzinfo = UTC
    """The time zone of timestamps in file names."""
    timeout: float = Harvest().timeout_seconds
    """The longest wait for the next frame, in seconds."""

    @classmethod
    def of(cls, workspace: Workspace, camera: Camera) -> Self:
        """A camera of the inventory, with its password and its plant's time zone."""
        url = camera.url if "://" in camera.url else str(workspace.root / Path(camera.url).expanduser())
        zone = ZoneInfo(workspace.site.plants[camera.plant].timezone)
        password = workspace.secrets.get(password_key(camera.name))
        return cls(url, camera.username, password, zone, workspace.site.harvest.timeout_seconds)

    @property
    def live(self) -> bool:
        """Whether it is a stream, which has no past to resume from."""
        return "://" in self.url

    def address_with_login(self) -> str:
        """What FFmpeg connects to. Never show it."""
        url, username, password = split_login(self.url)
        username, password = quote(self.username or username or "", ""), quote(self.password or password or "", "")
        scheme, rest = url.replace(PASSWORD_MARK, password).split("://", 1)
        return f"{scheme.lower()}://{f'{username}:{password}@' if username else ''}{rest}"

    def __repr__(self) -> str:
        return split_login(self.url).url


def password_key(camera: str) -> str:
    """The name of a camera's password among the workspace's secrets."""
    return f"camera:{camera}"
