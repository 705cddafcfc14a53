"""Working on a queued run: with `python -m fuzzlens.worker RUN`, or in the caller's own process.

Each kind of run has a module here that builds its job. It is imported only when a job is needed, so that a worker
that is waiting for a slot holds no torch in memory.
"""

from fuzzlens.worker.jobs import build, check, rebuild
from fuzzlens.worker.process import work

__all__ = ["build", "check", "rebuild", "work"]
