"""Types, settings and errors that every package shares."""
