"""The part of `site.yaml` that says what devices do with what they see."""

from pipeline.core.settings.base import Settings


class Edge(Settings):
    """What devices do with what they see."""
