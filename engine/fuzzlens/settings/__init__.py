"""Validated settings. Forms, command-line help and TOML files all derive from these classes."""

# Defining a built-in mutator's settings is what makes its name known. Help and forms list them in this order.
from fuzzlens.settings import transforms, attacks, condition_tables  # noqa: F401, I001
