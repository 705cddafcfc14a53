import math

import numpy as np
import pytest
import torch

import fuzzlens
from benchmarks.auditor import audit
from fuzzlens.campaign import results as campaign_results
from fuzzlens.campaign.search.distinction import NearDuplicateIndex
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import FuzzLensError
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.gan.scores import spread
from fuzzlens.generators.store import locate_generator
from fuzzlens.models import load_network
from fuzzlens.models.pixels import to_device
from fuzzlens.records import NO_SEED, RunState
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import create_run, open_store
from fuzzlens.settings import files
from fuzzlens.strategies import Allowance
from tests.gan.helpers import save_rows, work_until_paused
from tests.helpers import CPU, assert_same_results, campaign, fuzz, pixels


def generate(model="lenet1", **values):
    """A campaign with the generator that poses its digits, which draws in one pass and so is quick."""
    return fuzz(model, preset="mnist-fuzzgan", **{"generator": "mnist-lenet1", "batch_size": 64, **values})


def advice(run):
    store = open_store(run.id)
    return " ".join(campaign_results.advice(store, store.progress(), store.setup()))


@pytest.mark.slow
def test_a_posed_generator_finds_varied_failures_that_keep_their_label(mnist_train, tmp_path):
    run = generate(inputs=1000)
    assert run.summary["inputs"] == 1000
    assert run.summary["failures"] >= 600
    assert run.summary["neurons"] == 52
    assert advice(run) == ""

    run.export(tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as archive:
        exported = dict(archive)
    images = exported["images"]
    labels = exported["labels"]
    assert (audit(images) == labels).mean() >= 0.9
    spreads = spread(to_device(images, CPU), labels, mnist_train)
    assert min(spreads[label] for label in range(10)) >= 0.6
    assert load_network("lenet1").module(pixels(images)).argmax(1).tolist() == exported["predictions"].tolist()
    assert set(exported["seed_ids"]) == {NO_SEED}


def test_it_stops_at_the_desired_coverage_which_only_failures_earn():
    run = generate(coverage=1, inputs=2000, batch_size=1, criteria=[])
    assert run.curves["nc:0.6"][0] == 0
    assert run.coverage["nc:0.6"] == 1
    assert run.summary["failures"] <= 100
    assert fuzzlens.measure("lenet1", run.images, layers="fuzzgan", criteria="nc:0.6").coverage == {"nc:0.6": 1}


@pytest.mark.parametrize("guide", ["nc:0.6", "tknc:1"])
def test_it_aims_only_at_what_the_guide_has_left_uncovered(guide):
    search = campaign(
        model="lenet1", strategy="fuzzgan", generator="mnist-lenet1", guide=guide, criteria=[], batch_size=6
    )
    search.step()
    covered = search.tracker.criteria[guide].by_neuron().numpy() == 1
    assert 0 < covered.sum() < 52
    layer_starts = search.strategy.context.generator.steered.starts
    operators = search.strategy.operators  # one for each layer
    for seed in range(20):
        lineages = search.strategy.propose(np.random.default_rng(seed), Allowance(math.inf, math.inf)).lineages
        for row, layer in enumerate(lineages.last_mutator):
            (aim,) = lineages.mutations(row, operators)
            assert not covered[layer_starts[layer] + int(aim.parameters["neuron"])]


def test_near_duplicates_share_a_group_within_and_across_batches_and_a_restore(mnist):
    images = to_device(mnist.images[:200], CPU)
    nudged = (images.int() + torch.randint(-8, 9, images.shape)).clamp(0, 255).byte()
    one_group_each = list(range(200))
    index = NearDuplicateIndex(784, CPU)
    groups = index.groups(torch.cat([images, nudged]), np.zeros(400, int))
    assert groups.tolist() == one_group_each + one_group_each

    restored = NearDuplicateIndex(784, CPU)
    restored.restore([index.journal()[0]])
    same_kind = np.zeros(200, int)
    other_kind = np.ones(200, int)
    assert restored.groups(nudged, same_kind).tolist() == one_group_each
    assert restored.groups(nudged, other_kind).min() == 200


def test_a_collapsed_generators_image_counts_once_per_class(tmp_path):
    blank = GeneratorFile.load(locate_generator("mnist-lenet1"), CPU)
    last_convolution = blank.steered.reconstructor.body[-1]
    last_convolution.weight.data.zero_()
    last_convolution.bias.data.fill_(-20)
    blank.save(tmp_path / "blank.safetensors")
    run = generate(generator=tmp_path / "blank.safetensors", inputs=250)
    assert run.summary["findings"] == 9  # the model reads a black image as one of the ten classes
    assert run.summary["confirmed"] == 0
    assert run.summary["failures"] > 200
    assert run.findings.repeats.sum() + 9 == run.summary["failures"]
    assert "repeats itself" in advice(run)


def test_a_paused_campaign_ends_like_an_undisturbed_one(monkeypatch):
    monkeypatch.setattr(Campaign, "commit_seconds", 0)
    refining = {"strategy": "fuzzgan:refine=5", "generator": "mnist-handwriting", "batch_size": 8}
    values = {**files.read_values("mnist-fuzzgan"), "budget": {"inputs": 32}, "device": "cpu", **refining}
    store = create_run(CampaignSettings.build(values))
    work_until_paused(store, last_step=2)
    assert control.status(store).state == RunState.PAUSED
    assert_same_results(fuzzlens.open_run(store.id).resume(), generate(inputs=32, **refining))


def test_a_generator_made_for_other_weights_gets_a_warning(tmp_path, mnist_train):
    changed = load_network("lenet1").module
    changed.fc1.bias.data += 0.1
    profile_data = save_rows(tmp_path / "profile.npz", mnist_train, slice(100))  # new weights are profiled afresh
    assert "made for other weights" in advice(generate(changed, profile_data=profile_data, inputs=10))


def test_a_generator_that_cannot_aim_at_the_models_neurons_is_refused():
    with pytest.raises(FuzzLensError, match=r"made for lenet1, whose layers differ from lenet5's.*--reuse"):
        generate("lenet5")
    with pytest.raises(FuzzLensError, match="none is bundled for python:"):
        fuzz(load_network("lenet5").module, strategy="fuzzgan")
    with pytest.raises(FuzzLensError, match="Set layers to 'fuzzgan'"):
        generate(layers="weighted")
