"""The views and helpers that several pages share."""
