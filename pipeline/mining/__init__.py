"""Harvest: which frames are worth labelling."""
