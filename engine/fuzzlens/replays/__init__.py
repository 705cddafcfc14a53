"""Replays: showing old findings to any model."""
