"""The same work in two libraries that we did not write: `python -m benchmarks.peers`.

It needs `pip install --no-deps torchattacks`, whose own pins are too old to install beside ours.
"""

from functools import partial

import numpy as np
import torch
import torchattacks
from dnn_tip.neuron_coverage import KMNC
from dnn_tip.surprise import DSA

from benchmarks import ratio, scratch_home, seconds
from fuzzlens.campaign.search.inputs import open_tested
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.coverage import Tracker
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models import Reading, load_network
from fuzzlens.models.neurons import spans
from fuzzlens.models.pixels import to_device, to_unit
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.progress import silent
from fuzzlens.settings.attacks import PgdSettings
from fuzzlens.settings.criteria import DscSettings, KmncSettings

COUNT = 128


def criteria(tested: ModelUnderTest, reading: Reading) -> None:
    """Time KMNC and DSC in dnn-tip and here. Both sides get the same neurons, and both are set up beforehand."""
    space = tested.space(silent)
    assert space.profile is not None
    assert space.sample is not None
    neurons = reading.neurons.numpy()
    classes = reading.logits.argmax(1).numpy()
    *_, last_hidden, _logits = spans(space.layers)
    traces, trace_classes = space.sample(DscSettings().traces, last_hidden)
    their_kmnc = KMNC([space.profile.low.numpy()], [space.profile.high.numpy()], KmncSettings().k)
    their_dsa = DSA(traces.numpy(), trace_classes.numpy())
    theirs = {
        KmncSettings(): partial(their_kmnc, [neurons]),
        DscSettings(): partial(their_dsa, neurons[:, last_hidden], classes),
    }
    for criterion, work in theirs.items():
        ours = partial(Tracker([criterion], space).update, reading, reading.finite)
        ratio(f"dnn-tip's time over ours, {criterion.spelling}", partial(seconds, work), partial(seconds, ours), 3)


def attack(tested: ModelUnderTest, pixels: torch.Tensor, labels: torch.Tensor) -> None:
    mutator = build_mutator(PgdSettings(eps=0.1, step=0.03, steps=10))
    parameters = mutator.draw(COUNT, np.random.default_rng(0))
    ours = partial(mutator, pixels, parameters, Target(labels, tested.model.loss_gradient))
    their_pgd = torchattacks.PGD(load_network("lenet5").module.eval(), eps=0.1, alpha=0.03, steps=10)
    theirs = partial(their_pgd, pixels, labels)
    ratio("torchattacks' time over ours, PGD", partial(seconds, theirs), partial(seconds, ours), rounds=9)


if __name__ == "__main__":
    with scratch_home():
        lenet = open_tested(CampaignSettings(device="cpu"), InMemoryInputs(), [KmncSettings()])
        images = to_device(lenet.data.images[:COUNT], lenet.model.device)
        criteria(lenet, lenet.model.read(images))
        attack(lenet, to_unit(images), torch.tensor(np.asarray(lenet.data.labels)[:COUNT]))
