"""The Live page and its views."""
