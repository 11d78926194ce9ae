"""The part of `site.yaml` that says how a release reaches a fleet."""

from pipeline.core.settings.base import Settings


class Rollout(Settings):
    """How a release reaches a fleet."""
