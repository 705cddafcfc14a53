"""Device bugs, found without a GPU: `meta` tensors refuse to be read, and `OneDevice` refuses to mix them."""

import math

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import fuzzlens
from fuzzlens.models.devices import full_precision
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.strategies import Allowance
from tests.helpers import all_passed, campaign, fuzz

META = torch.device("meta")
ON_DEVICE = ["nc", "kmnc", "nbc", "snac", "tknc", "ssc", "svc", "vsc", "vvc", "nlc", "lsc:traces=200", "dsc:traces=200"]
GPU = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None


class OneDevice(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        devices = {leaf.device for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf) and leaf.ndim}
        assert len(devices) <= 1, f"{func} mixes {devices}"
        return func(*args, **(kwargs or {}))


def test_the_guard_notices_a_stray_tensor():
    with OneDevice(), pytest.raises(AssertionError, match="mixes"):
        torch.zeros(3, device=META)[torch.tensor([0, 1])]


def to_meta(value, seen):
    """Moves every tensor that the engine's own objects hold, in place."""
    if isinstance(value, torch.Tensor | torch.nn.Module):
        return value.to(META)
    if isinstance(value, torch.device):
        return META
    if isinstance(value, list):
        value[:] = [to_meta(each, seen) for each in value]
    elif id(value) not in seen and (isinstance(value, dict) or type(value).__module__.startswith("fuzzlens")):
        seen.add(id(value))
        table = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        table.update({key: to_meta(each, seen) for key, each in table.items()})
    return value


def step_on_meta(**values):
    search, rng = to_meta(campaign(batch_size=128, **values), set()), np.random.default_rng(0)
    with OneDevice():
        proposal = search.strategy.propose(rng, Allowance(math.inf, math.inf))
        matrix = search.assess(proposal)
        search.strategy.observe(rng, proposal, all_passed(np.arange(128) * (values["strategy"] != "dlfuzz")))
    assert (matrix.device, len(matrix)) == (META, 128)
    return proposal


@pytest.mark.parametrize("layers", ["weighted", "deepxplore"])
@pytest.mark.parametrize("strategy", ["deephunter", "adaptive"])
def test_a_step_stays_on_its_device_and_never_reads_it(strategy, layers):
    mutators = [name if name != "noise" else "noise:speckle=0.1" for name in MutatorSettings.members]
    criteria = [*ON_DEVICE, "nbc:corners=both", "tknc:9"]
    proposal = step_on_meta(strategy=strategy, mutators=mutators, criteria=criteria, layers=layers)
    assert set(proposal.lineages.last_mutator) == set(range(11))


@pytest.mark.parametrize(
    ("strategy", "guide"), [*(("dlfuzz", guide) for guide in ON_DEVICE), ("deepxplore", "nc"), ("attack", "nc")]
)
def test_so_does_a_gradient_step_under_each_objective(strategy, guide):
    step_on_meta(strategy=strategy, guide=guide, criteria=[])


def test_tf32_is_off_only_while_the_model_runs():
    with full_precision(torch.device("cuda")):
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.skipif(GPU is None, reason="needs a GPU")
def test_a_gpu_agrees_with_the_cpu():
    cpu, gpu = (fuzzlens.measure("lenet5", "mnist:test", device=device).coverage for device in ("cpu", GPU))
    assert gpu == pytest.approx(cpu, abs=0.005)
    assert fuzz(preset="mnist-deephunter-attacks", device=GPU, inputs=10_000).summary["confirmed"] > 50
    for preset in ("mnist-adaptive", "mnist-deepxplore", "mnist-dlfuzz"):
        assert fuzz(preset=preset, device=GPU, passes=100_000, seeds=2000).summary["confirmed"] > 20
