"""Training as a run: checkpoints, pause, resume and a time estimate."""
