"""Tables of the datasets package."""
