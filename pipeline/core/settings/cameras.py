"""The parts of `site.yaml` that describe cameras."""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, StringConstraints, field_validator, model_validator

from pipeline.core.settings.base import Settings, Slug

PASSWORD_MARK = "{password}"
"""Stands for the password in the address of a camera that wants it as a parameter."""

# People paste passwords unescaped, so the login runs to the last `@`, whatever `urlsplit` would make of it.
# The lookahead keeps a scheme from being read as a user. Debian 12's Python gets a possessive `?+` wrong.
_USER_AND_PASSWORD = re.compile(
    r"(?=(?P<scheme>[A-Za-z]:\\|[\w+.-]+:/+|))(?P=scheme)(?P<user>[^:/\\]*):(?P<password>.*)@", re.S
)
_USER = re.compile(r"(?P<scheme>[\w+.-]+://)(?P<user>[^/]*)@")
_PATH = re.compile(r"://[^/?]*[/?]")
_PASSWORD_PARAMETER = re.compile(
    r"(?i)(?:password|passwd|pwd|\bpass|loginpas|token)=(?!&|_channel=)(.+?)(?=&|_channel=|$)"
)

Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]

Polygon = list[tuple[float, float]]
"""Corners as (x, y), from 0 to 1 across and down the upright frame."""
MAX_CORNERS, MAX_MASKS = 200, 50


def _check_polygon(corners: Polygon) -> Polygon:
    if not 3 <= len(corners) <= MAX_CORNERS:
        raise ValueError(f"a polygon needs 3 to {MAX_CORNERS} corners")
    if not all(0 <= share <= 1 for corner in corners for share in corner):
        raise ValueError("corners run from 0 to 1; divide pixels by the frame's width and height")
    sides = list(zip(corners, corners[1:] + corners[:1], strict=True))
    # Corners in reading order make a bow tie, which would leave half of a mask open.
    if any(_straddles(one, other) and _straddles(other, one) for one, other in combinations(sides, 2)):
        raise ValueError("the polygon crosses itself; list its corners in order round its edge")
    if abs(sum(_turn((0, 0), start, end) for start, end in sides)) < 1e-9:
        raise ValueError("the polygon has no area; its corners lie on one line")
    return corners


def _straddles(side: Sequence[tuple[float, float]], line: Sequence[tuple[float, float]]) -> bool:
    return _turn(line[0], line[1], side[0]) * _turn(line[0], line[1], side[1]) < -1e-18


def _turn(start: tuple[float, float], end: tuple[float, float], point: tuple[float, float]) -> float:
    """Its sign tells on which side of a line a point lies."""
    return (end[0] - start[0]) * (point[1] - start[1]) - (end[1] - start[1]) * (point[0] - start[0])


CheckedPolygon = Annotated[Polygon, AfterValidator(_check_polygon)]


class Login(NamedTuple):
    """An address, and the login that was taken out of it."""

    url: str
    username: str | None
    password: str | None


def split_login(url: str) -> Login:
    """Take the login out of an address. What is left is safe to show and to commit."""
    username = password = None
    if (path := _PATH.search(url)) and (found := _PASSWORD_PARAMETER.search(url, path.end())):
        password = None if found[1] == PASSWORD_MARK else unquote(found[1])
        url = url[: found.start(1)] + PASSWORD_MARK + url[found.end(1) :]
    if found := _USER_AND_PASSWORD.match(url) or _USER.match(url):
        username, password = unquote(found["user"]), password or unquote(found.groupdict().get("password", ""))
        url = found["scheme"] + url[found.end() :]
    return Login(url, username or None, password or None)


class Plant(Settings):
    """One site of the company."""

    timezone: str = Field("UTC", description="An IANA name, such as Asia/Shanghai.")

    @field_validator("timezone")
    @classmethod
    def _zone_exists(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"no time zone is named {name!r}; use a name such as Asia/Shanghai") from None
        return name


class Camera(Settings):
    """One source of frames. Its password lives in the workspace's secrets."""

    name: Name
    plant: Name
    url: str = Field(min_length=1, max_length=2000, description="An RTSP or HTTP address, a video file or a folder.")
    username: str | None = None
    area: Name | None = Field(None, description="Shared by cameras with a common view; by default the camera's name.")
    fleet: Slug = "default"
    enabled: bool = True
    transport: Literal["tcp", "udp"] = Field("tcp", description="How an RTSP camera sends its video.")
    zone: CheckedPolygon | None = Field(None, description="Only people inside it count; by default the whole frame.")
    masks: list[CheckedPolygon] = Field([], max_length=MAX_MASKS, description="Blacked out as each frame is read.")
    cascade: bool = Field(False, description="Whether another view of its area may clear an alarm.")

    @field_validator("name", "plant", "url", "username", "area")
    @classmethod
    def _is_plain_text(cls, text: str | None) -> str | None:
        if text and re.search(r"[\x00-\x1f\x7f-\x9f]", text):
            raise ValueError("holds a line break or another control character; remove it")
        return text

    @model_validator(mode="after")
    def _url_holds_no_password(self) -> Self:
        if split_login(self.url).password:
            raise ValueError(
                f"the url of camera {self.name!r} holds a password, and this file goes into git; "
                f"`helmetloop cameras edit {self.name!r}` moves it to the workspace's secrets"
            )
        return self
