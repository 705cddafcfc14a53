from importlib.util import find_spec

import hypothesis
import pytest
import torch

from fuzzlens.data import load_data
from tests.helpers import classifier

collect_ignore = [] if find_spec("streamlit") else ["dashboard", "browser"]  # the engine does without it
hypothesis.settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("FUZZLENS_HOME", str(tmp_path / "home"))
    torch.manual_seed(0)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def mnist():
    return load_data("mnist:test")


@pytest.fixture(scope="session")
def mnist_train():
    return load_data("mnist:train")


@pytest.fixture(scope="session")
def lenet5(mnist):
    return classifier("lenet5", mnist.images)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        pytest.skip("needs a GPU")
