"""The views that pages share."""
