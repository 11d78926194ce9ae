"""Prefect flows. They order calls into `pipeline` and hold no logic."""
