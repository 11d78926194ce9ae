"""Label Studio: the queue, the sync, and the checks on labels."""
