"""Finding the class scores in what a model returns, and their kind."""

import re
from collections import namedtuple
from dataclasses import replace

import pandas as pd
import pytest
import torch
from torch import nn

import fuzzlens
from fuzzlens.errors import ModelError
from fuzzlens.models import Classifier, Network, load_network
from fuzzlens.records import warnings_in
from fuzzlens.runs.catalogue import open_store
from tests.helpers import CPU, classifier, noise_images, pixels

IMAGES = noise_images()
Pair = namedtuple("Pair", "embedding logits")


class Returns(nn.Module):
    def __init__(self, pack):
        super().__init__()
        self.body = nn.Linear(64, 12)
        self.head = nn.Linear(12, 3)
        self.pack = pack

    def forward(self, x):
        features = self.body(x.flatten(1))
        return self.pack(features, self.head(features))


PACKS = {
    "features first": (lambda features, logits: (features, logits), True),
    "logits first": (lambda features, logits: [logits, features], True),
    "unknown keys": (lambda features, logits: {"z": features, "pred": logits}, True),
    "a feature map first": (lambda features, logits: (features.view(-1, 3, 2, 2), logits), False),
    "a named tuple": (Pair, False),
    "nested": (lambda features, logits: (features, {"logits": logits}), False),
    "an array": (lambda features, logits: logits.numpy(), False),
    "lists": (lambda features, logits: logits.tolist(), False),
    "rows of arrays": (lambda features, logits: {"scores": list(logits.numpy())}, False),
    "a data frame": (lambda features, logits: pd.DataFrame(logits.numpy()), False),
    "two arrays": (lambda features, logits: [features.numpy(), logits.numpy()], True),
    "an auxiliary head": (lambda features, logits: (logits, -logits), False),
}


@pytest.mark.parametrize(("pack", "is_guess"), PACKS.values(), ids=PACKS)
def test_the_logits_are_found_and_a_guess_is_a_warning(pack, is_guess):
    module = Returns(pack)
    model = classifier(module, IMAGES)
    x = pixels(IMAGES)
    assert torch.allclose(model.logits(x), module.head(module.body(x.flatten(1))))
    assert bool(warnings_in(model.facts)) == is_guess


def test_the_advised_output_silences_the_warning_and_another_can_be_chosen():
    module = Returns(lambda features, logits: (features, logits))
    (warning,) = fuzzlens.check(module, IMAGES).notes
    assert fuzzlens.check(module, IMAGES, output=re.search(r"--output (\w+)", warning)[1]).notes == []
    assert len(fuzzlens.check(module, IMAGES, output=0).class_names) == 12
    with pytest.raises(ModelError, match=r"0 \(12 values\), 1 \(3 values\)"):
        fuzzlens.check(module, IMAGES, output="scores")


def small_logit(sigmoid=False):
    """Its output is near 0.5 on every image."""
    linear = nn.Linear(64, 1)
    linear.weight.data *= 0.05
    linear.bias.data.fill_(0.5)
    return nn.Sequential(nn.Flatten(), linear, nn.Sigmoid() if sigmoid else nn.Identity())


@pytest.mark.parametrize("sigmoid", [False, True])
def test_one_output_between_0_and_1_is_a_probability_only_if_it_always_is(sigmoid):
    module = small_logit(sigmoid)
    model = classifier(module, IMAGES)
    x = pixels(IMAGES)
    expected = module(x) if sigmoid else module(x).sigmoid()
    assert torch.allclose(model.logits(x).softmax(1)[:, 1:], expected, atol=1e-5)
    assert warnings_in(model.facts) == []


def test_a_kind_that_no_trial_settles_is_a_warning_until_it_is_given():
    network = Network.copy_of("toy", nn.Sequential(nn.Flatten(), nn.LayerNorm(64), *small_logit()))
    assert "--output-kind" in warnings_in(Classifier(network, IMAGES, CPU, None).facts)[0]
    assert warnings_in(Classifier(replace(network, output_kind="logits"), IMAGES, CPU, None).facts) == []


class EvenOrOdd(nn.Module):
    """One logit, which lies between 0 and 1 for any clear even digit."""

    def __init__(self):
        super().__init__()
        self.digits = load_network("lenet5").module

    def forward(self, x):
        probabilities = self.digits(x).softmax(1)
        return 0.9 * (probabilities[:, ::2].sum(1) - probabilities[:, 1::2].sum(1))


@pytest.mark.parametrize("is_stored", [True, False], ids=["output stored", "format 1"])
def test_every_finding_of_a_model_with_one_logit_reproduces(mnist, is_stored):
    run = fuzzlens.fuzz(EvenOrOdd(), mnist.images[:60], inputs=800, strategy="random", device="cpu")
    if not is_stored:
        store = open_store(run.id)
        store.set_meta(setup={**store.meta("setup"), "outputs": {}})
    findings = run.findings
    assert set(findings["prediction"]) == {0, 1}
    reproduced = [run.reproduce(finding_id, EvenOrOdd()).prediction for finding_id in findings["id"]]
    assert reproduced == findings["prediction"].tolist()
