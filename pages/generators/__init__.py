"""The Generator page and its views."""
