"""Classroom mode: the limits that hold when the dashboard is shared."""
