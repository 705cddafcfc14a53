"""Run the bundled study, and store its summary: `python -m benchmarks.example_study [RUN]`.

With the id of a finished `fuzzlens study example`, it only stores that one's summary.
"""

import sys

from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run, open_store
from fuzzlens.settings import files
from fuzzlens.study.analysis import EXAMPLE, Study
from fuzzlens.study.settings import StudySettings
from fuzzlens.study.store import StudyStore

if __name__ == "__main__":
    settings = StudySettings.build(files.read_values("example", files.STUDIES))
    if len(sys.argv) > 1:
        store = open_store(sys.argv[1], StudyStore)
    else:
        store = open_store(create_run(settings).id, StudyStore)
        print(f"Watch run {store.id} on the Compare page.")
        worker.work(store)
    study = Study(settings, store.results())
    if store.settings.cells != settings.cells or len(study.results) != len(settings.cells):
        sys.exit(f"Run {store.id} is not a finished example study.")
    EXAMPLE.write_bytes(study.to_bytes())
