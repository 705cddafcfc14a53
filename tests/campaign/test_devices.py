"""Device bugs, found without a GPU: `meta` tensors refuse to be read, and `OneDevice` refuses to mix them."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from typer.testing import CliRunner

import fuzzlens
from fuzzlens.campaign.search.background_writer import BackgroundWriter
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.cli import app
from fuzzlens.errors import SettingsError
from fuzzlens.health import doctor
from fuzzlens.health.device_checks import CHECKS, DeviceCheck, ModelsOnDevice
from fuzzlens.models import Classifier, devices, load_network
from fuzzlens.models.devices import full_precision
from fuzzlens.mutators import apply_condition
from fuzzlens.settings.conditions import CONDITIONS, GRADED_WARPS
from fuzzlens.settings.mutators import DEFAULT_MUTATORS, MutatorSettings
from fuzzlens.strategies import Allowance
from tests.helpers import all_passed, assert_same_results, campaign, fuzz, mutate, pixels

META = torch.device("meta")
ON_DEVICE = ["nc", "kmnc", "nbc", "snac", "tknc", "ssc", "svc", "vsc", "vvc", "nlc", "lsc:traces=200", "dsc:traces=200"]
ON_DEVICE += ["tway_dense", "tway_sparse"]
# Every branch of each mutator, in as few steps as will reach it.
OPTIONS = {
    "noise": "speckle=0.1",
    "pgd": "steps=1:aim=least_likely",
    "mdiim": "steps=1",
    "apgd": "steps=2:targets=1",
    "fmn": "steps=1",
    "deepfool": "steps=1:candidates=2",
    "cw": "steps=1:searches=1",
    "jsma": "steps=1",
    "square": "queries=2",
    "one_pixel": "population=4:generations=2",
    "universal": "images=8:epochs=1",
}
GPU = "cuda" if torch.cuda.is_available() else "mps"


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
        value[:] = [to_meta(item, seen) for item in value]
    elif id(value) not in seen and (isinstance(value, dict) or type(value).__module__.startswith("fuzzlens")):
        seen.add(id(value))
        table = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        table.update({key: to_meta(item, seen) for key, item in table.items()})
    return value


def step_on_meta(size=128, **values):
    search, rng = to_meta(campaign(batch_size=size, **values), set()), np.random.default_rng(0)
    # After a gain DLFuzz reads the distances from the seeds, which a meta tensor cannot give.
    gains = np.zeros(size) if values["strategy"] == "dlfuzz" else np.arange(size)
    with OneDevice():
        proposal = search.strategy.propose(rng, Allowance(math.inf, math.inf))
        matrix = search.assess(proposal)
        search.strategy.observe(rng, proposal, all_passed(gains))
    assert matrix.device == META
    assert len(matrix) == size
    return proposal


@pytest.mark.parametrize("layers", ["weighted", "deepxplore"])
@pytest.mark.parametrize("strategy", ["deephunter", "adaptive", "survey"])
def test_a_step_stays_on_its_device_and_never_reads_it(strategy, layers):
    on_device = [name for name, member in MutatorSettings.members.items() if not member.on_host]
    mutators = [f"{name}:{OPTIONS[name]}" if name in OPTIONS else name for name in on_device]
    criteria = [*ON_DEVICE, "nbc:corners=both", "tknc:9"]
    proposal = step_on_meta(256, strategy=strategy, mutators=mutators, criteria=criteria, layers=layers)
    assert set(proposal.lineages.last_mutator) == set(range(len(mutators)))


@pytest.mark.parametrize("name", [name for name in (*CONDITIONS, *GRADED_WARPS) if name != "jpeg_compression"])
@pytest.mark.parametrize("severities", [[3], [0, 1.5, 5]])
def test_a_condition_on_colour_images_stays_on_the_device(name, severities):
    images = torch.empty(len(severities), 3, 40, 56, dtype=torch.uint8, device=META)
    with OneDevice():
        changed = apply_condition(name, images, severities, 0, fill="white")
    assert changed.device == META
    assert changed.shape == images.shape


@pytest.mark.parametrize(
    ("strategy", "guide"), [*(("dlfuzz", guide) for guide in ON_DEVICE), ("deepxplore", "nc"), ("attack", "nc")]
)
def test_a_gradient_step_under_each_objective_stays_on_the_device(strategy, guide):
    step_on_meta(strategy=strategy, guide=guide, criteria=[])


def test_storage_that_overlaps_the_search_stores_the_same_and_reports_its_errors(monkeypatch):
    plain = fuzz("lenet1", inputs=1200, batch_size=64)
    monkeypatch.setattr(Campaign, "commit_seconds", 0)
    monkeypatch.setattr(
        "fuzzlens.campaign.search.loop.BackgroundWriter", lambda overlap: BackgroundWriter(overlap=True)
    )
    assert_same_results(fuzz("lenet1", inputs=1200, batch_size=64), plain)
    writer = BackgroundWriter(overlap=True)
    writer.write(lambda: 1 / 0, wait=False)
    with pytest.raises(ZeroDivisionError):
        writer.close()


def test_findings_in_reduced_precision_hold_in_float32(lenet5):
    run = fuzz(inputs=400, precision="bfloat16", mutators="translate:-0.2..0.2:-0.2..0.2", batch_size=100)
    beliefs = lenet5.logits(pixels(run.images)).softmax(1).max(1)
    assert len(run.findings) > 20
    assert beliefs.indices.tolist() == run.findings.prediction.tolist()
    np.testing.assert_allclose(beliefs.values, run.findings.confidence, atol=1e-4)


@pytest.mark.parametrize("strategy", ["random", "fuzzgan:aim=any:refine=0", "fuzzgan:aim=any:refine=2"])
def test_the_other_strategies_stay_on_the_device(strategy):
    step_on_meta(model="lenet1", strategy=strategy)


def test_tf32_is_off_only_while_the_model_runs_however_it_was_switched_on(request):
    matmul = torch.backends.cuda.matmul
    convolutions = torch.backends.cudnn.conv
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    with full_precision(torch.device("cuda")):
        assert (matmul.fp32_precision, convolutions.fp32_precision) == ("ieee", "ieee")
    assert (matmul.fp32_precision, convolutions.fp32_precision) == ("tf32", "tf32")
    assert torch.backends.cudnn.allow_tf32  # which raises if the old flags and the new are left at odds


def test_auto_passes_over_a_gpu_that_is_listed_but_does_not_work(monkeypatch):
    # Tensors on meta cannot be read back, which is how a GPU with no kernels shows too.
    monkeypatch.setattr(devices, "_GPUS", ("meta",))
    monkeypatch.setattr(devices, "_is_available", lambda name: True)
    run = fuzz(device="auto", inputs=10, criteria=[])
    assert any("'meta' is there, but fails" in warning for warning in run.summary["warnings"])
    with pytest.raises(SettingsError, match="is there, but fails"):
        devices.pick_device("meta")
    monkeypatch.setattr(devices, "_GPUS", ("cpu",))
    assert devices.fallback_notes() == []


@pytest.mark.parametrize("message", ["Invalid buffer size: 12 GB", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED"])
def test_a_lack_of_memory_is_known_by_each_backends_words(message):
    assert devices.is_out_of_memory(RuntimeError(message))
    assert not devices.is_out_of_memory(RuntimeError("CUBLAS_STATUS_INVALID_VALUE"))


@pytest.mark.slow
def test_the_doctor_runs_every_kind_of_step_and_names_the_versions(monkeypatch):
    monkeypatch.setattr(doctor, "_timed", lambda check, models: (check.run(models), 0.0))  # once is enough here
    result = CliRunner().invoke(app, ["doctor", "--device", "cpu"], catch_exceptions=False)
    assert result.exit_code == 0, result.stdout
    assert f"numpy {np.__version__}" in result.stdout
    assert result.stdout.count(" ok ") == len(CHECKS)


@pytest.mark.parametrize(
    ("on_gpu", "problem"),
    [(lambda: 1.0005, ""), (lambda: 1.5, "differs"), (lambda: np.nan, "differs"), (lambda: 1 / 0, "failed on cuda")],
)
def test_the_doctor_notices_a_device_that_differs_or_fails(on_gpu, problem):
    check = DeviceCheck(
        "planted", lambda models: np.array([1 if models.device == "cpu" else on_gpu()]), tolerance=0.001
    )
    outcome = doctor.run_check(check, ModelsOnDevice("cpu"), ModelsOnDevice("cuda"))
    assert problem in outcome.problem
    assert bool(problem) == bool(outcome.problem)


@pytest.mark.gpu
@pytest.mark.parametrize("name", [*DEFAULT_MUTATORS, *CONDITIONS, "fgsm", "pgd", "mdiim"])
def test_a_mutator_gives_the_same_images_on_a_gpu(name, mnist, lenet5):
    x, labels = pixels(mnist.images[:64]), torch.tensor(mnist.labels[:64])
    there = Classifier(load_network("lenet5"), mnist.images, torch.device(GPU), "weighted")
    difference = mutate(name, x.to(GPU), there, labels.to(GPU)).cpu() - mutate(name, x, lenet5, labels)
    assert (difference.abs() > 1 / 255).float().mean() < 0.02  # a gradient near zero may have either sign


@pytest.mark.gpu
def test_a_gpu_passes_the_doctors_checks():
    assert doctor.diagnose(GPU).problems == []


@pytest.mark.gpu
def test_a_gpu_agrees_with_the_cpu():
    cpu, gpu = (fuzzlens.measure("lenet5", "mnist:test", device=device).coverage for device in ("cpu", GPU))
    assert gpu == pytest.approx(cpu, abs=0.005)
    cpu, gpu = (fuzz(strategy="random", inputs=5000, batch_size=500, device=device) for device in ("cpu", GPU))
    assert gpu.summary["confirmed"] == pytest.approx(cpu.summary["confirmed"], rel=0.05)
    assert fuzz(preset="mnist-deephunter-attacks", device=GPU, inputs=10_000).summary["confirmed"] > 50
    for preset in ("mnist-survey", "mnist-adaptive", "mnist-deepxplore", "mnist-dlfuzz"):
        assert fuzz(preset=preset, device=GPU, passes=100_000, seeds=2000).summary["confirmed"] > 20
