"""The part of `site.yaml` that says how frames are labelled and checked."""

from pipeline.core.settings.base import Settings


class Labeling(Settings):
    """How frames are labelled and checked."""
