"""The catalog and the blobs."""
