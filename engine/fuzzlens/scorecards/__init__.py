"""Scorecards: how often a model fails under each condition and severity."""
