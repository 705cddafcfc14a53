import numpy as np

from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run


def save_digits(folder, mnist, count=120):
    path = folder / "digits.npz"
    np.savez(path, images=mnist.images[:count], labels=mnist.labels[:count])
    return str(path)


def queued_assessment(data, **values):
    defaults = {"model": "lenet1", "data": data, "images": 4, "seconds": 1, "referee": "none", "device": "cpu"}
    return create_run(AssessmentSettings.build(defaults | values))


def finished_assessment(data, **values):
    store = queued_assessment(data, **values)
    worker.work(store)
    return store
