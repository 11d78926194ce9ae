"""Tables of the release package."""
