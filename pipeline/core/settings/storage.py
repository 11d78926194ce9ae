"""The part of `site.yaml` that says where frames are kept, and for how long."""

from pipeline.core.settings.base import Settings


class Storage(Settings):
    """Where frames are kept, and for how long."""
