"""Tables of the cameras package."""
