"""Grids of campaigns at an equal budget: running them here or on a cluster, and saying what they show."""
