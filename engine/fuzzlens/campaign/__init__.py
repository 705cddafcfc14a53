"""Campaigns: searching for images that a model gets wrong."""
