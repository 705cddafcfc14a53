import os
from unittest import mock

import pytest

from fuzzlens.campaign import freezing
from fuzzlens.runs.catalogue import open_store
from tests.suites.helpers import small_campaign


@pytest.fixture(scope="package")
def suite_file(tmp_path_factory):
    """A suite of LeNet-1's findings with named classes. Its run is in a home that no test can see."""
    folder = tmp_path_factory.mktemp("suite")
    with mock.patch.dict(os.environ, FUZZLENS_HOME=str(folder / "home")):
        freezing.export(open_store(small_campaign().id), folder / "findings.suite")
    return folder / "findings.suite"
