"""The process that the dashboard starts for a run."""

import sys

from fuzzlens.runs import open_store
from fuzzlens.worker.process import work

if __name__ == "__main__":
    work(open_store(sys.argv[1]), own_process=True)
