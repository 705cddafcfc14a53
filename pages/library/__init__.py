"""The Library page and its views."""
