"""What a hub and its devices say to each other. Unknown keys are ignored, so the two can be upgraded apart."""

import base64
import ipaddress
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from pipeline.core.errors import UserError
from pipeline.core.settings.base import Slug
from pipeline.core.settings.runtime import DEFAULT_RUNTIME, RuntimeName

TOKEN_PREFIX = "hl1_"
MIN_POLL_SECONDS = 0.1
MAX_POLL_SECONDS = 3600
MAX_PROBLEMS = 20
MAX_PROBLEM_LENGTH = 400

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Secret = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{32,128}$"), Field(repr=False)]
Count = Annotated[int, Field(ge=0, lt=2**48)]
# These lines end up on a release manager's terminal.
Problem = Annotated[
    str, Field(max_length=MAX_PROBLEM_LENGTH), AfterValidator(lambda text: "".join(filter(str.isprintable, text)))
]
Role = Literal["champion", "candidate"]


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


class Offer(Message):
    """What is signed with a fleet's champion or candidate."""

    files: list[Annotated[str, Field(pattern=r"^\w+\.\w+$")]] = Field(default_factory=list)
    runtime: RuntimeName = DEFAULT_RUNTIME
    barred: list[Digest] = Field(default_factory=list)
    stage: str = ""
    """Names the stage of a candidate's rollout. Its `devices` take part; the candidate is `serving` or in shadow."""
    devices: list[Slug] = Field(default_factory=list)
    serving: bool = False


class Trial(Message):
    """A device's part in one stage of a rollout."""

    stage: Annotated[str, Field(max_length=64)]
    candidate: Digest
    serving: bool


class Tally(Message):
    """What one model found in a comparison."""

    boxes: Count = 0
    heads: Count = 0
    """Of the boxes, the bare heads."""
    people: Count = 0
    """Each counts once, however many frames show them."""
    bare: Count = 0
    """Of the people, those seen with a bare head, who could raise an alarm."""
    latency_ms: float | None = Field(None, ge=0)
    """The median of the last `timed` whole frames."""
    timed: Count = 0


class Comparison(Message):
    """The candidate and the champion on the same frames, since the stage began on the device."""

    trial: Trial
    frames: Count
    errors: Count
    """Frames on which the candidate alone failed."""
    candidate: Tally
    champion: Tally


class Report(Message):
    """What a device is doing. It names no device: the credential does."""

    running: Digest | None
    """The model that is loaded and gets the next frame."""
    frames: Count = 0
    """Processed with that model since it was loaded, like `detections` and `alarms`."""
    detections: dict[Slug, Count] = Field(default_factory=dict)
    alarms: Count = 0
    comparison: Comparison | None = None
    pinned: bool = False
    failed: dict[Digest, Problem] = Field({}, max_length=MAX_PROBLEMS)
    """Models that the device verified and then refused or left, with the cause."""
    problems: list[Problem] = Field([], max_length=MAX_PROBLEMS)
    poll_seconds: float = Field(ge=MIN_POLL_SECONDS, le=MAX_POLL_SECONDS)


def target_path(fleet: str, role: Role, file: str) -> str:
    """The TUF target path of one file of a fleet's champion or candidate."""
    return f"{fleet}/{role}/{file}"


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
