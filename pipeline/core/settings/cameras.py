"""The parts of `site.yaml` that describe cameras and what is kept from them."""

from pydantic import Field

from pipeline.core.settings.base import Settings, Slug


class Plant(Settings):
    """One site of the company."""

    timezone: str = Field("UTC", description="An IANA name, such as Asia/Shanghai.")


class Camera(Settings):
    """One source of frames. Its password lives in the workspace's secrets."""

    name: str
    plant: str
    url: str = Field(description="An RTSP address, a video file or a folder of images.")
    username: str | None = None
    area: str | None = Field(None, description="Shared by cameras with a common view; by default the camera's name.")
    fleet: Slug = "default"
    enabled: bool = True


class Harvest(Settings):
    """What a harvest keeps."""

    daily_budget: int = Field(200, ge=1, description="Frames kept for labelling per day of footage, over all cameras.")
    audit_probability: float = Field(0.02, gt=0, le=1, description="The chance that a val or test frame is kept.")
