"""What a hub and its devices say to each other. Unknown keys are ignored, so the two can be upgraded apart."""

import base64
import ipaddress
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from pipeline.core.errors import UserError
from pipeline.core.settings.base import Slug

TOKEN_PREFIX = "hl1_"
MIN_POLL_SECONDS = 0.1
MAX_POLL_SECONDS = 3600
MAX_PROBLEMS = 20
MAX_PROBLEM_LENGTH = 400

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Secret = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{32,128}$"), Field(repr=False)]
Count = Annotated[int, Field(ge=0, lt=2**63)]


class Message(BaseModel):
    """One JSON document."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


class Token(Message):
    """All that a new device needs, carried to it by a person."""

    hub: str
    secret: Secret
    root: Digest
    """The hash of the TUF root to pin."""

    def encode(self) -> str:
        """One word that is safe in a shell and in an environment file."""
        return TOKEN_PREFIX + base64.urlsafe_b64encode(self.model_dump_json().encode()).decode().rstrip("=")

    @classmethod
    def decode(cls, text: str) -> Self:
        """The inverse of `encode`."""
        try:
            token = cls.model_validate_json(base64.urlsafe_b64decode(text.strip().removeprefix(TOKEN_PREFIX) + "=="))
        except ValueError:
            raise UserError("The token is not whole. Copy all that `helmetloop fleet enroll` printed.") from None
        check_hub_url(token.hub)
        return token


class Enrolment(Message):
    """The device picks its own credential, so it can repeat a request whose answer was lost."""

    secret: Secret
    credential: Secret


class Welcome(Message):
    """The answer to an `Enrolment`."""

    name: Slug
    fleet: Slug
    root: str
    """The TUF root, to be checked against the token."""


class Report(Message):
    """What a device is doing. It names no device: the credential does."""

    running: Digest | None
    """The model that is loaded and gets the next frame."""
    frames: Count = 0
    """Processed with that model since it was loaded, like `detections`."""
    detections: dict[Slug, Count] = Field(default_factory=dict)
    pinned: bool = False
    problems: list[Annotated[str, Field(max_length=MAX_PROBLEM_LENGTH)]] = Field([], max_length=MAX_PROBLEMS)
    poll_seconds: float = Field(ge=MIN_POLL_SECONDS, le=MAX_POLL_SECONDS)


def champion_target(fleet: str, file: str) -> str:
    """The TUF target path of one file of a fleet's champion."""
    return f"{fleet}/champion/{file}"


def check_hub_url(url: str) -> None:
    """Raise `UserError` unless a credential sent to `url` is encrypted or stays on this machine."""
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
        usable = bool(host) and parts.port != 0 and not (parts.username or parts.query or parts.fragment)
        private = parts.scheme == "https" or (
            parts.scheme == "http" and (host == "localhost" or ipaddress.ip_address(host).is_loopback)
        )
    except ValueError:
        usable = private = False
    if not (usable and private):
        raise UserError("Give the hub's address as https://HOST[:PORT]. Plain http:// is for loopback only.")
