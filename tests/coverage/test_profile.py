import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import fuzzlens
from fuzzlens.coverage import load_profile
from fuzzlens.coverage.profile import compute_profile, shipped_path
from fuzzlens.data import ImageSet
from fuzzlens.errors import ModelError
from tests.helpers import classifier, feed, noise_images, pixels, track

DATA = ImageSet("noise", noise_images(50), None)


def ignore(share):
    pass


@pytest.mark.parametrize("layers", ["weighted", "deepxplore"])
@pytest.mark.parametrize("batch", [1, 7, 64, 1000])
def test_the_profile_set_has_no_corner_at_any_batch_size(mnist, layers, batch):
    model, data = classifier("lenet5", mnist.images, layers), ImageSet("part", mnist.images[:600], None)
    tracker = track(["nbc"], model.layers, compute_profile(model, data, 256, ignore))
    for reading in model.read_all(data.images, batch):
        feed(tracker, reading.neurons)
    assert tracker.compute() == {"nbc": 0}


def test_statistics_include_the_short_last_batch():
    net = nn.Sequential(nn.Flatten(), nn.Linear(64, 4))
    values = net(pixels(DATA.images)).detach()
    profile = compute_profile(classifier(net, DATA.images), DATA, 16, ignore)
    expected = (values.amin(0), values.amax(0), values.std(0, correction=0))
    torch.testing.assert_close((profile.low, profile.high, profile.std), expected)


@pytest.mark.parametrize(("layers", "name"), [("weighted", "1[2]"), ("deepxplore", "2[2]")])
def test_a_dead_neuron_is_reported_and_stays_in_the_denominator(layers, name):
    net = nn.Sequential(nn.Flatten(), nn.Linear(64, 4), nn.ReLU(), nn.Linear(4, 2))
    net[1].bias.data = torch.tensor([5, 5, -1e6, 5])
    result = fuzzlens.measure(net, DATA.images, profile_data=DATA.images, criteria="kmnc:1", layers=layers)
    assert result.dead == [name]
    assert result.coverage["kmnc:1"] == 1 - 1 / result.neurons


class Scaled(nn.Sequential):
    gain = 1

    def forward(self, x):
        return super().forward(x * self.gain)


def test_the_cache_is_used_and_follows_weights_code_and_data(home):
    def computed(net, data):
        reports = []
        load_profile(classifier(net, data.images), data, 16, reports.append)
        return bool(reports)

    net = Scaled(nn.Flatten(), nn.Linear(64, 4))
    assert [computed(net, DATA), computed(net, DATA)] == [True, False]
    assert computed(net, ImageSet("noise", DATA.images[:-1], None))
    net.gain = 2
    assert computed(net, DATA)
    net[1].bias.data += 1
    assert computed(net, DATA)
    for path in (home / "profiles").iterdir():
        path.write_bytes(b"damaged")
    assert [computed(net, DATA), computed(net, DATA)] == [True, False]


def test_one_nan_in_the_profile_is_an_error():
    class Fragile(nn.Sequential):
        def forward(self, x):
            return super().forward(x / x.amax((1, 2, 3), keepdim=True))

    data = ImageSet("dark", np.concatenate([DATA.images, 0 * DATA.images[:1]]), None)
    with pytest.raises(ModelError, match="NaN"):
        compute_profile(classifier(Fragile(nn.Flatten(), nn.Linear(64, 2)), data.images), data, 16, ignore)


@pytest.mark.parametrize("name", ["lenet1", "lenet4", "lenet5"])
@pytest.mark.parametrize("layers", ["weighted", "deepxplore", "fuzzgan"])
def test_a_shipped_profile_is_what_this_machine_computes(mnist_train, name, layers):
    model = classifier(name, mnist_train.images, layers)
    shipped, fresh = load_file(shipped_path(model, mnist_train)), compute_profile(model, mnist_train, 500, ignore)
    for bound in ("low", "high", "std"):
        assert ((shipped[bound] - getattr(fresh, bound)).abs() <= shipped["tolerance"]).all()
