"""The part of `site.yaml` that says when a retrain starts by itself."""

from pydantic import Field

from pipeline.core.settings.base import Settings


class Retrain(Settings):
    """Any one reason is enough. Each is counted from the start of the last retrain that finished."""

    new_labels: int | None = Field(500, ge=1, description="This many frames were labelled or relabelled.")
    drift: bool = Field(True, description="A camera drifted, and enough of its frames were labelled since.")
    max_age_days: float | None = Field(7, ge=0, le=36_500, description="This long passed, and anything changed.")
