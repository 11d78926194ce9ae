"""How long work tells its caller where it stands."""

from collections.abc import Callable

Progress = Callable[[float, float], None]
"""Called with what is done, and the total."""
