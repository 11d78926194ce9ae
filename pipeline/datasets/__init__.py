"""Import and export formats, and dataset versions."""
