"""Layers that do not have the batch first, and modules whose neurons cannot be read."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from fuzzlens.models.pixels import to_device
from fuzzlens.records import warnings_in
from tests.helpers import CPU, classifier, noise_images, pixels

IMAGES = noise_images(16)  # as many as there are tokens, so that no shape gives the batch away
# Each way to lay out `[batch, tokens, width]`, and the way back.
LAYOUTS = {
    "batch first": (lambda x: x, lambda x, batch: x),
    "tokens first": (lambda x: x.transpose(0, 1), lambda x, batch: x.transpose(0, 1)),
    "folded": (lambda x: x.flatten(0, 1), lambda x, batch: x.unflatten(0, (batch, -1))),
    "folded, tokens first": (
        lambda x: x.transpose(0, 1).flatten(0, 1),
        lambda x, batch: x.unflatten(0, (-1, batch)).transpose(0, 1),
    ),
}


class Tokens(nn.Module):
    def __init__(self, layout):
        super().__init__()
        torch.manual_seed(0)
        self.lay_out, self.back = LAYOUTS[layout]
        self.table = nn.Parameter(torch.randn(16, 2))
        self.position = nn.Linear(2, 4)
        self.up = nn.Linear(4, 9)
        self.head = nn.Linear(9, 3)

    def forward(self, x):
        tokens = x.reshape(len(x), 16, 4) + self.position(self.table)
        return self.head(self.back(self.up(self.lay_out(tokens)).relu(), len(x)).mean(1))


@pytest.mark.parametrize("convention", ["weighted", "deepxplore"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_each_image_its_own_neurons(layout, convention):
    module = Tokens(layout)
    model = classifier(module, IMAGES, convention)
    hidden = module.up(pixels(IMAGES).reshape(-1, 16, 4) + module.position(module.table))
    expected = (hidden if convention == "weighted" else hidden.relu()).mean(1)
    for count in (1, 4, 16):
        neurons = model.read(to_device(IMAGES[:count], CPU)).neurons
        assert torch.allclose(neurons[:, :9], expected[:count], atol=1e-5)


def test_a_layer_that_reads_no_image_is_named():
    model = classifier(Tokens("batch first"), IMAGES)
    assert [layer.name for layer in model.layers] == ["up", "head"]
    assert any(fact.topic == "Unmeasured" and "position" in fact.text for fact in model.facts)


class Rows(nn.Module):
    def __init__(self, kind, batch_first):
        super().__init__()
        self.batch_first = batch_first
        self.rows = kind(8, 8, num_layers=2, batch_first=batch_first)
        self.head = nn.Linear(8, 3)

    def units(self, x):
        rows = x[:, 0] if self.batch_first else x[:, 0].transpose(0, 1)
        output, _ = self.rows(rows)
        return output.mean(1 if self.batch_first else 0)

    def forward(self, x):
        return self.head(self.units(x))


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_modules_units_are_neurons(kind, batch_first):
    module = Rows(kind, batch_first)
    model = classifier(module, IMAGES)
    neurons = model.read(to_device(IMAGES[:8], CPU)).neurons
    assert torch.allclose(neurons[:, :8], module.units(pixels(IMAGES[:8])), atol=1e-5)
    assert warnings_in(model.facts) == []


class Functional(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(64, 12)
        self.head = nn.Linear(12, 3)

    def forward(self, x):
        return self.head(F.linear(x.flatten(1), self.body.weight))


def test_weights_that_mostly_go_unmeasured_are_a_warning():
    (warning,) = warnings_in(classifier(Functional(), IMAGES).facts)
    assert "95%" in warning
    assert "(body)" in warning
