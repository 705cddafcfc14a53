from contextlib import ExitStack

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import fuzzlens
from fuzzlens.coverage import load_profile
from fuzzlens.coverage.profile import compute_profile, profile_of, shipped_path
from fuzzlens.data import ImageSet, load_data
from fuzzlens.errors import ModelError
from fuzzlens.models.neurons import NeuronReader
from fuzzlens.paths import ASSETS
from tests.helpers import classifier, feed, noise_images, pixels, track

DATA = ImageSet("noise", noise_images(50), None)
PROFILED = {"lenet1": "mnist:train", "lenet4": "mnist:train", "lenet5": "mnist:train", "vgg11-slim": "cifar10:train"}
CONVENTIONS = ("weighted", "deepxplore", "fuzzgan")


def ignore(share):
    pass


@pytest.mark.parametrize("layers", ["weighted", "deepxplore"])
def test_the_profile_set_has_no_corner_at_any_batch_size(mnist, layers):
    model = classifier("lenet5", mnist.images, layers)
    data = ImageSet("part", mnist.images[:300], None)
    tracker = track(["nbc"], model.layers, compute_profile(model, data, 256, ignore))
    for batch_size in (1, 7, 64, 1000):
        feed(tracker, torch.cat([reading.neurons for reading in model.read_all(data.images, batch_size)]))
        assert tracker.compute() == {"nbc": 0}, batch_size


def test_statistics_include_the_short_last_batch():
    net = nn.Sequential(nn.Flatten(), nn.Linear(64, 4))
    values = net(pixels(DATA.images)).detach()
    profile = compute_profile(classifier(net, DATA.images), DATA, 16, ignore)
    torch.testing.assert_close(profile.low, values.amin(0))
    torch.testing.assert_close(profile.high, values.amax(0))
    torch.testing.assert_close(profile.std, values.std(0, correction=0))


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
    assert computed(net, DATA)
    assert not computed(net, DATA)
    assert computed(net, ImageSet("noise", DATA.images[:-1], None))
    net.gain = 2
    assert computed(net, DATA)
    net[1].bias.data += 1
    assert computed(net, DATA)
    for path in (home / "profiles").iterdir():
        path.write_bytes(b"damaged")
    assert computed(net, DATA)
    assert not computed(net, DATA)


def test_one_nan_in_the_profile_is_an_error():
    class Fragile(nn.Sequential):
        def forward(self, x):
            return super().forward(x / x.amax((1, 2, 3), keepdim=True))

    data = ImageSet("dark", np.concatenate([DATA.images, 0 * DATA.images[:1]]), None)
    with pytest.raises(ModelError, match="NaN"):
        compute_profile(classifier(Fragile(nn.Flatten(), nn.Linear(64, 2)), data.images), data, 16, ignore)


def neurons_by_convention(model, images, conventions):
    """The model's neurons, a matrix for each batch, under its own convention and these others, from one pass."""
    readers = {convention: NeuronReader(model.network.module, convention) for convention in conventions}
    batches = {convention: [] for convention in (model.convention, *conventions)}
    for part in np.split(images[:], len(images) // 250):
        with ExitStack() as stack:
            for reader in readers.values():
                stack.enter_context(reader.listening(len(part)))
            (reading,) = model.read_all(part, len(part))
        batches[model.convention].append(reading.neurons)
        for convention, reader in readers.items():
            batches[convention].append(reader.finish(reading.logits))
    return batches


def test_the_shipped_profiles_are_those_of_each_model_under_every_convention():
    """A file's name is a hash of the weights, the data and the layers, so a stale one is not found."""
    expected = set()
    for name, source in PROFILED.items():
        data = load_data(source)
        expected |= {shipped_path(classifier(name, data.images, convention), data) for convention in CONVENTIONS}
    assert set((ASSETS / "profiles").iterdir()) == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", PROFILED)
def test_a_shipped_profile_is_what_this_machine_computes(name, monkeypatch):
    monkeypatch.setattr("fuzzlens.models.pooling.may_gain", lambda module: False)  # the extra readers would not hear it
    data = load_data(PROFILED[name])
    first, *others = CONVENTIONS
    for convention, batches in neurons_by_convention(classifier(name, data.images, first), data.images, others).items():
        model = classifier(name, data.images, convention)
        shipped = load_file(shipped_path(model, data))
        fresh = profile_of(iter(batches), model.layers, "A neuron is not finite.")
        for statistic in ("low", "high", "std"):
            error = (shipped[statistic] - getattr(fresh, statistic)).abs()
            assert (error <= shipped["tolerance"]).all(), f"{statistic} under {convention}"
