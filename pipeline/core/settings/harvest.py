"""The part of `site.yaml` that says what is kept from the cameras."""

from pydantic import Field

from pipeline.core.settings.base import Settings


class Harvest(Settings):
    """What a harvest keeps."""

    daily_budget: int = Field(200, ge=1, description="Frames kept for labelling per day of footage, over all cameras.")
    audit_share: float = Field(0.25, gt=0, lt=1, description="The part of the budget that is reserved for the audit.")
    audit_probability: float | None = Field(
        None, gt=0, le=1, description="If set, each val or test frame is kept with this chance, on top of the budget."
    )
    min_hardness: float = Field(0.15, ge=0, le=1, description="Easier frames are never kept; 0 admits any change.")
    max_queue: int = Field(2000, ge=1, description="Unlabelled hard cases that are kept. Past it, the easiest go.")
    sample_seconds: float = Field(10, gt=0, le=3600, description="The time between two frames of a live stream.")
    watch_seconds: float = Field(30, ge=0, le=3600, description="How long one harvest watches each live stream.")
    timeout_seconds: float = Field(20, gt=0, le=600, description="The longest wait for a camera's next frame.")

    @property
    def hard_budget(self) -> int:
        """Hard cases per day of footage."""
        return self.daily_budget - (0 if self.audit_probability else int(self.daily_budget * self.audit_share))
