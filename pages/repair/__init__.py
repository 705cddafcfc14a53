"""The Repair page and its views."""
