"""Device bugs, found without a GPU: `meta` tensors refuse to be read, and `OneDevice` refuses to mix them."""

import math

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import fuzzlens
from fuzzlens.coverage import Tracker, load_profile
from fuzzlens.models.devices import full_precision
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.strategies import Allowance, Outcome, Workbench, build_strategy
from tests.helpers import campaign, fuzz

META = torch.device("meta")
GPU = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None


class OneDevice(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        devices = {leaf.device for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf) and leaf.ndim}
        assert len(devices) <= 1, f"{func} mixes {devices}"
        return func(*args, **(kwargs or {}))


def test_the_guard_notices_a_stray_tensor():
    with OneDevice(), pytest.raises(AssertionError, match="mixes"):
        torch.zeros(3, device=META)[torch.tensor([0, 1])]


@pytest.mark.parametrize("layers", ["weighted", "deepxplore"])
def test_a_step_stays_on_its_device_and_never_reads_it(mnist_train, layers):
    mutators = [name if name != "noise" else "noise:speckle=0.1" for name in MutatorSettings.members]
    search = campaign(mutators=mutators, criteria=["nc", "nbc:corners=both", "snac", "tknc:3", "tknc:9"], layers=layers)
    model, bench = search.model, search.strategy.bench
    search.tracker = Tracker(search.settings.tracked, model.layers, load_profile(model, mnist_train, 512, None), META)
    model.network.module.to(META)
    on_meta = Workbench(bench.seeds.to(META), bench.labels, bench.mutators, model.loss_gradient, 128, None, None)
    strategy, rng, ones = build_strategy(search.settings.strategy, on_meta), np.random.default_rng(0), np.ones(128, int)
    with OneDevice():
        proposal = strategy.propose(rng, Allowance(math.inf, math.inf))
        _, columns = search.assess(proposal)
        strategy.observe(rng, proposal, Outcome(ones > 0, ones > 0, ones < 0, ones, ones, ones))
    assert set(proposal.lineages.last_mutator) == set(range(11))
    assert (columns.device, columns.shape) == (META, (6, 128))


def test_tf32_is_off_only_while_the_model_runs():
    with full_precision(torch.device("cuda")):
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.skipif(GPU is None, reason="needs a GPU")
def test_a_gpu_agrees_with_the_cpu():
    cpu, gpu = (fuzzlens.measure("lenet5", "mnist:test", device=device).coverage for device in ("cpu", GPU))
    assert gpu == pytest.approx(cpu, abs=0.005)
    assert fuzz(preset="mnist-deephunter-attacks", device=GPU, inputs=10_000).summary["confirmed"] > 50
