"""Tables of the labeling package."""
