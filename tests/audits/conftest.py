import numpy as np
import pytest

import fuzzlens
from benchmarks.spoilt_data import COPYING, near_copy
from fuzzlens.data import load_data
from tests.audits.helpers import COPIED, RELABELLED, write_folder
from tests.gan.helpers import module_home


@pytest.fixture(scope="session")
def marked():
    return load_data("cifar10-marked:test").subset(np.arange(500))


@pytest.fixture(scope="session")
def folders(tmp_path_factory, marked):
    """Marked test and training images as files. The first test images are copies, and the next have wrong labels."""
    training = load_data("cifar10-marked:train").subset(np.arange(400))
    rng = np.random.default_rng(0)
    images, labels = marked.images[:].copy(), marked.labels.copy()
    for row in COPIED:
        images[row] = near_copy(training.images[100 + row], COPYING[row % 4], rng)
        labels[row] = training.labels[100 + row]
    labels[RELABELLED] = (labels[RELABELLED] + 4) % 10
    folder = tmp_path_factory.mktemp("marked")
    write_folder(folder / "val", images, labels)
    write_folder(folder / "train", training.images[:], training.labels)
    return folder


@pytest.fixture(scope="module")
def cheat_home(tmp_path_factory, folders):
    with module_home(tmp_path_factory) as home:
        fuzzlens.audit("cifar10-cheat", folders / "val", train_data=folders / "train", device="cpu")
    return home


@pytest.fixture
def cheat(cheat_home, monkeypatch):
    """The audit of the bundled cheat on those folders, which the tests of a module share."""
    monkeypatch.setenv("FUZZLENS_HOME", str(cheat_home))
    return fuzzlens.open_audit("latest")
