"""Backbones, necks, heads and losses."""
