"""Opening a run's model and images from its settings, or from a Python caller's objects."""
