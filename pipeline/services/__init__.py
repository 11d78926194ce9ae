"""Starts and stops a workspace's local servers."""
