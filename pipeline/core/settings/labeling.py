"""The part of `site.yaml` that says how frames are labelled and checked."""

from ipaddress import IPv4Address
from typing import Annotated

from pydantic import AfterValidator, Field

from pipeline.core.settings.base import Settings


def _one_interface(text: str) -> str:
    try:
        address = IPv4Address(text)
    except ValueError:
        address = None
    # A hub is often on the cameras' network too, and 0.0.0.0 would open the frames to all of them.
    if address is None or address.is_unspecified:
        raise ValueError("write this machine's own IPv4 address on the annotators' network, such as 10.20.0.5")
    return text


class Labeling(Settings):
    """How frames are labelled and checked."""

    listen_on: Annotated[str, AfterValidator(_one_interface)] | None = Field(
        None, description="An address of this machine on which the local Label Studio also listens."
    )
    double_share: float = Field(0.1, ge=0, le=1, description="The share of frames that a second person labels too.")
    seconds_per_box: float = Field(
        0.3, ge=0, description="Checking pre-drawn boxes takes at least this long for each, and a second more."
    )
    contradiction_score: float = Field(
        0.7, gt=0, le=1, description="A later model's box that scores this much, and is not in the label, disputes it."
    )
    max_reviews: int = Field(200, ge=0, description="No model checks labels while this many frames await review.")
    model_frames: int = Field(
        500, ge=0, description="The most frames that one run pre-draws anew, and the most whose labels it checks."
    )
