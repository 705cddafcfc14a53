"""The health check: whether a model and its data are fit to fuzz, and if not, the likely cause."""
