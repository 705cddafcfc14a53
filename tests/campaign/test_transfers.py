"""Whole runs on a simulated GPU: what they find, how often they wait for it, and which shapes it must prepare for."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import fuzzlens
from fuzzlens.models.transfers import download, upload_together
from fuzzlens.mutators import geometric, noise
from fuzzlens.mutators.conditions import blur, filters, textures
from fuzzlens.progress import silent
from fuzzlens.runs import worker
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.settings.strategies import StrategySettings
from tests.helpers import campaign, fuzz
from tests.simulated_gpu import GPU, simulated_gpu

POWERS_OF_TWO = {1, 2, 4, 8, 16, 32, 64}
# The most uploads in a step. Beyond the one of its parameters, a strategy sends the rows that it keeps or restarts.
UPLOADS = {
    "adaptive": 1,
    "deephunter": 3,
    "random": 3,
    "survey:pairs=0": 1,
    "attack:steps=2": 3,
    "dlfuzz": 9,
    "deepxplore": 8,
    "fuzzgan:refine=0": 3,
    "fuzzgan:refine=1": 5,
}


@pytest.fixture(scope="module", autouse=True)
def no_cached_tensors():
    """The simulated GPU calls itself `meta`, so it must share no cached noise or texture with the tests on `meta`."""

    def clear():
        for module in (noise, geometric, textures, filters, blur):
            for function in vars(module).values():
                if hasattr(function, "cache_clear"):
                    function.cache_clear()

    clear()
    yield
    clear()


def test_the_simulation_counts_what_a_gpu_would_wait_for():
    with simulated_gpu() as traffic:
        values = torch.tensor([1.0, -2.0], device=GPU)
        assert values[values > 0].sum().item() == 1
        assert values.tolist() == [1, -2]
        with pytest.raises(AssertionError, match="mixes"):
            values + torch.ones(2)
    assert traffic.counts == {"uploads": 1, "blocking uploads": 1, "reads": 3}


@given(
    st.lists(
        arrays.arrays(st.sampled_from(["?", "u1", "i4", "i8", "f4"]), arrays.array_shapes(min_dims=0, min_side=0)),
        min_size=1,
        max_size=4,
    )
)
def test_arrays_of_any_type_and_shape_go_there_and_back_in_one_transfer_each_way(sent):
    with simulated_gpu() as traffic:
        returned = download(dict(enumerate(upload_together(sent, GPU))))
    assert +traffic.counts == {"uploads": 1, "reads": 1}
    for array, tensor in zip(sent, returned.values(), strict=True):
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


def test_tensors_with_gaps_between_their_values_come_back_unchanged():
    with simulated_gpu():
        matrix = torch.arange(6, device=GPU).view(2, 3)
        returned = download({"column": matrix[:, 1], "corner": matrix[:1, 2], "turned": matrix.T})
    assert returned["column"].tolist() == [1, 4]
    assert returned["corner"].tolist() == [2]
    assert returned["turned"].tolist() == [[0, 3], [1, 4], [2, 5]]


def test_every_strategy_is_counted():
    assert {spelling.partition(":")[0] for spelling in UPLOADS} == set(StrategySettings.members)


@pytest.mark.parametrize("strategy", UPLOADS)
def test_a_step_never_waits_to_upload_and_reads_once(strategy):
    values = {"model": "lenet1", "strategy": strategy, "batch_size": 48, "guide": "nc", "criteria": []}
    if strategy.startswith("survey"):
        values["mutators"] = ["gaussian_noise", "low_contrast", "rotate", "translate"]
    with simulated_gpu() as traffic:
        search = campaign(device="auto", **values)
        search.step()  # which also uploads the banks of noise
        traffic.convolved.clear()
        for _ in range(3):
            traffic.counts.clear()
            search.step()
            assert traffic.counts["blocking uploads"] == 0
            assert 1 <= traffic.counts["uploads"] <= UPLOADS[strategy]
            # FuzzGAN also looks at which neurons are left, before it draws.
            assert traffic.counts["reads"] == (2 if strategy.startswith("fuzzgan") else 1)
    assert 64 in {shape[0] for shape in traffic.convolved}
    assert {shape[0] for shape in traffic.convolved} <= POWERS_OF_TWO | {48}  # a generator's own batch is not padded


def test_a_scorecard_reads_once_for_each_group_of_images():
    with simulated_gpu() as traffic:
        job = worker.build(ScorecardSettings(model="lenet1", images=7, batch_size=64), silent)
        traffic.convolved.clear()
        while job.steps_done < 1:
            job.step()
        traffic.counts.clear()
        while not job.step():
            pass
    groups = 3  # of 1, 2 and 3 images
    assert traffic.counts["reads"] == 2 * groups  # JPEG is made on the host
    assert traffic.counts["blocking uploads"] == 0
    assert {shape[0] for shape in traffic.convolved} <= POWERS_OF_TWO


def test_the_worst_case_is_what_it_is_on_a_cpu():
    values = {
        "images": 4,
        "conditions": ["fog"],
        "worst_case": True,
        "eps": 0.1,
        "attack_steps": 2,
        "attack_queries": 2,
    }
    on_cpu = fuzzlens.scorecard("lenet1", "mnist:test", **values, device="cpu")
    with simulated_gpu():
        on_gpu = fuzzlens.scorecard("lenet1", "mnist:test", **values)
    assert on_gpu.worst_case.equals(on_cpu.worst_case)


def test_a_survey_with_a_referee_finds_what_it_finds_on_a_cpu():
    values = {"preset": "mnist-survey", "passes": 300, "seeds": 30, "batch_size": 100, "profile_data": "mnist:test"}
    values |= {"model": "lenet1", "guide": "nc", "criteria": []}
    on_cpu = fuzz(**values)
    with simulated_gpu():
        on_gpu = fuzz(**values, device="auto")
    assert on_gpu.store.setup().device == GPU.type
    assert len(on_cpu.findings) > 5
    assert np.array_equal(on_gpu.images, on_cpu.images)
    assert on_gpu.findings.verdict.equals(on_cpu.findings.verdict)


class NoKernel(torch.nn.Module):
    def forward(self, x):
        if x.device.type != "cpu":
            raise RuntimeError("input sizes must be divisible by output sizes")
        return x


def test_a_model_that_a_gpu_has_no_kernel_for_runs_on_the_cpu_with_a_note(lenet5, mnist):
    model = torch.nn.Sequential(NoKernel(), lenet5.network.module)
    with simulated_gpu():
        card = fuzzlens.scorecard(model, mnist.images[:8], mnist.labels[:8], conditions=["fog"])
    assert card.summary["clean"] == 1
    assert any("must be divisible" in warning and "runs on the CPU" in warning for warning in card.warnings)


def test_every_kind_of_cell_is_covered_as_on_a_cpu_which_has_shortcuts_of_its_own():
    criteria = ["kmnc:10", "nbc", "snac", "nc:0.75", "tknc:2"]
    values = {"model": "lenet1", "strategy": "deephunter", "passes": 400, "seeds": 30, "batch_size": 64}
    values |= {"guide": "kmnc:10", "criteria": criteria, "referee": "none"}
    on_cpu = fuzz(**values)
    with simulated_gpu():
        on_gpu = fuzz(**values, device="auto")
    assert all(share > 0 for share in on_cpu.summary["coverage"].values())
    assert on_gpu.summary["coverage"] == on_cpu.summary["coverage"]
    assert np.array_equal(on_gpu.images, on_cpu.images)
