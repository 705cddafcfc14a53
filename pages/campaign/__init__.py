"""The Campaign page and its views."""
