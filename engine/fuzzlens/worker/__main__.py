"""The process that the dashboard starts: for the run that is named, or as a spare worker."""

import sys

from fuzzlens.runs import open_store
from fuzzlens.worker.process import work
from fuzzlens.worker.spare import wait_for_run

if __name__ == "__main__":
    store = open_store(sys.argv[1]) if len(sys.argv) > 1 else wait_for_run()
    if store:
        work(store, own_process=True)
