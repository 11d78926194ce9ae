"""Strict models of `site.yaml` and `params.yaml`."""
