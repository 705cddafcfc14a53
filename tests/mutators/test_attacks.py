import warnings

import numpy as np
import pytest
import torch

from fuzzlens.mutators import Target, build_mutator
from fuzzlens.mutators.attacks import diversify
from fuzzlens.settings.mutators import MutatorSettings
from tests.helpers import mutate, pixels

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import copy

import foolbox


class NormalisedMomentum(foolbox.attacks.LinfMomentumIterativeFastGradientMethod):
    """Foolbox gathers momentum from the gradients' signs; Dong et al. divide each gradient by its L1 norm."""

    def normalize(self, gradients, *, x, bounds):
        return gradients / gradients.abs().sum((1, 2, 3), keepdims=True)


@pytest.fixture(scope="module")
def batch(mnist):
    return pixels(mnist.images[:32]), torch.tensor(mnist.labels[:32])


@pytest.mark.parametrize(
    ("spelling", "attack"),
    [
        ("fgsm:eps=0.1", foolbox.attacks.FGSM()),
        (
            "pgd:eps=0.1:step=0.03:steps=6:start=0",
            foolbox.attacks.LinfPGD(abs_stepsize=0.03, steps=6, random_start=False),
        ),
        (
            "mdiim:eps=0.1:steps=5:decay=0.8:prob=0",
            NormalisedMomentum(momentum=0.8, abs_stepsize=0.02, steps=5),
        ),
    ],
)
def test_attacks_match_foolbox(lenet5, batch, spelling, attack):
    x, labels = batch
    exact = copy.deepcopy(lenet5.network.module).double()  # float32 rounds a sure label's part of the gradient away
    theirs = attack.run(foolbox.PyTorchModel(exact, (0, 1), "cpu"), x.double(), labels, epsilon=0.1)
    ours = mutate(spelling, x, lenet5, labels)
    assert (ours - x).abs().max() == pytest.approx(0.1)
    assert ((ours - theirs).abs() < 1e-5).float().mean() > 0.99  # a gradient near zero may take either sign


@pytest.mark.parametrize(
    "spelling", ["fgsm:eps=0.05..0.3:alpha=0..0.05", "pgd:eps=0.02..0.3:steps=1..6", "mdiim:eps=0.02..0.3:steps=1..6"]
)
def test_each_image_stays_in_its_own_ball_and_costs_what_is_charged(lenet5, batch, spelling):
    (x, labels), mutator, seen = batch, build_mutator(MutatorSettings.parse(spelling)), []
    rows = mutator.draw(len(x), np.random.default_rng(0))

    def gradient(images, classes):
        seen.append(len(images))
        return lenet5.loss_gradient(images, classes)

    result = mutator(x, rows, Target(labels, gradient))
    assert ((result - x).abs().amax((1, 2, 3)).numpy() <= rows[:, 1] + 1e-6).all()
    assert mutator.passes(rows).sum() == 3 * sum(seen)
    loss = torch.nn.CrossEntropyLoss()
    assert loss(lenet5.logits(result), labels) > 5 * loss(lenet5.logits(x), labels)


def test_input_diversity_is_real(lenet5, batch):
    x, labels = batch
    never, always = (mutate(f"mdiim:eps=0.1:prob={prob}", x, lenet5, labels) for prob in (0, 1))
    assert (never != always).flatten(1).any(1).all()
    chances = torch.tensor([[0.1, 0, 0, 0], [0.1, 0, 1, 1], [0.9, 0, 0, 0]])
    shrunk = diversify(torch.ones(3, 1, 20, 20), torch.full((3,), 0.5), chances)[:, 0].round()
    assert shrunk.sum((1, 2)).tolist() == [18 * 18, 18 * 18, 20 * 20]
    assert shrunk[0, 2:, 2:].all()
    assert shrunk[1, :18, :18].all()
