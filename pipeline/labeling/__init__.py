"""Label Studio: the queue and the sync."""
