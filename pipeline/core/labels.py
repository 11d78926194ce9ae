"""The class names that the code knows."""

HELMET = "helmet"
HEAD = "head"
"""A bare head: the violation."""
UNSURE = "unsure"
"""A region that training and scoring ignore."""
