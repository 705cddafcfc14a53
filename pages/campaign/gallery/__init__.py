"""The Gallery page and its views."""
