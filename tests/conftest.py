import gc
import os
from importlib.util import find_spec
from types import SimpleNamespace

import hypothesis
import pytest
import torch

import fuzzlens.features  # noqa: F401 (it defines every kind of run)
from fuzzlens.data import load_data
from fuzzlens.runs.memory import keep_freed_memory
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.strategies import StrategySettings
from fuzzlens.study import pool
from tests import forks
from tests.helpers import classifier

collect_ignore = [] if find_spec("streamlit") else ["dashboard", "browser"]  # the engine does without it
hypothesis.settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def profile_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("profiles")


@pytest.fixture(autouse=True)
def home(request, tmp_path, monkeypatch, profile_cache):
    """An empty FUZZLENS_HOME. All tests share one profile cache, except the coverage tests, which test the cache."""
    folder = tmp_path / "home"
    monkeypatch.setenv("FUZZLENS_HOME", str(folder))
    monkeypatch.setenv("FUZZLENS_SPARE_WORKER", "0")
    if request.path.parent.name != "coverage" and os.name == "posix":  # on Windows a link needs a privilege
        folder.mkdir()
        (folder / "profiles").symlink_to(profile_cache)
    torch.manual_seed(0)
    return folder


@pytest.fixture(scope="session")
def mnist():
    return load_data("mnist:test")


@pytest.fixture(scope="session")
def mnist_train():
    return load_data("mnist:train")


@pytest.fixture(scope="session")
def lenet5(mnist):
    return classifier("lenet5", mnist.images)


@pytest.fixture
def forget_components():
    """Calling it makes this process forget every component that was defined since, as the test's end does too."""
    families = (MutatorSettings, CriterionSettings, StrategySettings)
    before = [dict(family.members) for family in families]

    def forget():
        for family, members in zip(families, before, strict=True):
            family.members.clear()
            family.members.update(members)

    yield forget
    forget()


@pytest.fixture
def forked_study_workers(monkeypatch):
    """A study's workers start in a moment, where a fresh interpreter would take seconds to import torch."""
    monkeypatch.setattr(pool, "multiprocessing", SimpleNamespace(get_context=lambda method: forks.WithEnvironment()))


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """A machine that has downloaded nothing, and has no network."""
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each module on one worker, so that its fixtures are built once, and all browser tests on the same one."""
    for item in items:
        folder = item.path.parent.name
        if folder == "browser":
            item.add_marker(pytest.mark.slow)
        item.add_marker(pytest.mark.xdist_group(folder if folder == "browser" else f"{folder}.{item.path.stem}"))


def pytest_collection_finish():
    """The imported libraries are millions of objects, which every full collection of garbage would look through."""
    gc.freeze()
    keep_freed_memory()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        pytest.skip("needs a GPU")
