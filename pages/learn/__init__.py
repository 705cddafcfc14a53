"""The Learn page and its views."""
