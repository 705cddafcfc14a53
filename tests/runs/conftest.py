import numpy as np
import pytest


@pytest.fixture(scope="session")
def digits_file(tmp_path_factory, mnist):
    path = tmp_path_factory.mktemp("digits") / "digits.npz"
    np.savez(path, images=mnist.images[:100], labels=mnist.labels[:100])
    return str(path)


@pytest.fixture(scope="session")
def small(digits_file):
    """The settings of a campaign that is built in a moment, and still finds failures within a few steps."""
    return {"model": "lenet1", "data": digits_file, "profile_data": digits_file, "batch_size": 32, "device": "cpu"}
