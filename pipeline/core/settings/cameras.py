"""The parts of `site.yaml` that describe cameras."""

import re
from typing import Annotated, NamedTuple, Self
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from pydantic import Field, StringConstraints, field_validator, model_validator

from pipeline.core.settings.base import Settings, Slug

PASSWORD_MARK = "{password}"
"""Stands for the password in the address of a camera that wants it as a parameter."""

# People paste passwords unescaped, so the login runs to the last `@`, whatever `urlsplit` would make of it.
_USER_AND_PASSWORD = re.compile(r"(?P<scheme>[A-Za-z]:\\|[\w+.-]+:/+)?+(?P<user>[^:/\\]*):(?P<password>.*)@", re.S)
_USER = re.compile(r"(?P<scheme>[\w+.-]+://)(?P<user>[^/]*)@")
_PATH = re.compile(r"://[^/?]*[/?]")
_PASSWORD_PARAMETER = re.compile(
    r"(?i)(?:password|passwd|pwd|\bpass|loginpas|token)=(?!&|_channel=)(.+?)(?=&|_channel=|$)"
)

Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]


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
        url = (found["scheme"] or "") + url[found.end() :]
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
    url: str = Field(min_length=1, max_length=2000, description="An RTSP address, a video file or a folder.")
    username: str | None = None
    area: Name | None = Field(None, description="Shared by cameras with a common view; by default the camera's name.")
    fleet: Slug = "default"
    enabled: bool = True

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
