"""The Python API: `fuzz`, `measure`, `check` and `open_run`. Importing it does not import torch."""

from fuzzlens.api.functions import check, fuzz, measure
from fuzzlens.api.run import Run, open_run

__all__ = ["Run", "check", "fuzz", "measure", "open_run"]
