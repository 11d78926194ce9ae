"""The catalog's tables. Importing the package registers them all."""

from pipeline.store.tables import cameras, datasets, frames, labeling, models, release

__all__ = ["cameras", "datasets", "frames", "labeling", "models", "release"]
