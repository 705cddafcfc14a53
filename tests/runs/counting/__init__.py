"""A feature that counts. `test_kinds.py` copies this folder into a copy of the engine."""
