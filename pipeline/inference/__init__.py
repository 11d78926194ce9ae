"""Bundles, and the one code path that runs them."""
