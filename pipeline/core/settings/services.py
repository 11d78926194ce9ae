"""The parts of `site.yaml` that say where servers are."""

from pydantic import Field

from pipeline.core.settings.base import Settings


class Services(Settings):
    """An address left out means a local server that `helmetloop up` runs."""

    catalog: str | None = Field(None, description="An SQLAlchemy URL; by default SQLite in the workspace.")
