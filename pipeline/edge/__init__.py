"""The agent on a device."""
