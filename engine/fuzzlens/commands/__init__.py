"""The parts of the command line that serve every kind of run."""
