"""The inspector: one finding in a dialog, to compare with its seed and to review."""
