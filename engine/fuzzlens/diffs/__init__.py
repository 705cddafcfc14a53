"""Diffs: the same inputs through an old and a new model, with what the new one fixed and what it broke."""
