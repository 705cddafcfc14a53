"""Conditions: changes that happen to real pictures. Their strengths are in `settings/condition_tables.py`."""

from fuzzlens.mutators.conditions import blur, digital, light, sensor, weather  # noqa: F401 (importing registers them)
