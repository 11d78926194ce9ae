"""The part of `site.yaml` that says what devices do with what they see."""

from pydantic import Field

from pipeline.core.settings.base import Settings


class Edge(Settings):
    """What devices do with what they see. They pull it with their cameras."""

    watch_fps: float = Field(5, ge=1, le=60, description="Frames a second that are examined from each camera.")
    confirm_frames: int = Field(2, ge=1, le=10, description="Sightings of a bare head that raise its alarm.")
    alarms_per_minute: int = Field(6, ge=1, le=600, description="The most from one camera.")
    clip_seconds: float = Field(5, ge=0, le=30, description="Kept before an alarm, and again after it; 0 for no clip.")
    hard_cases_per_hour: float = Field(2, ge=0, le=3600, description="From one camera; 0 also ends its audit.")
    spool_megabytes: float = Field(500, ge=1, le=100_000, description="What may wait on a device's disk.")
    keep_media_days: float = Field(30, gt=0, le=36_500, description="How long the hub keeps snapshots and clips.")
