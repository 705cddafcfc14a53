import math

import numpy as np
import pytest
import torch

import fuzzlens
from benchmarks.auditor import audit
from fuzzlens import worker
from fuzzlens.campaign.loop import Campaign
from fuzzlens.campaign.near_duplicates import NearDuplicateIndex
from fuzzlens.errors import FuzzLensError
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.gan.quality import spread
from fuzzlens.models import load_network
from fuzzlens.models.pixels import to_device
from fuzzlens.presentation import summary
from fuzzlens.runs import control, create_run, locate_generator, open_store
from fuzzlens.settings import CampaignSettings, files
from fuzzlens.strategies import Allowance
from tests.helpers import CPU, assert_same_results, campaign, fuzz, pixels


def generate(model="lenet1", **values):
    return fuzz(model, preset="mnist-fuzzgan", **values)


def advice(run):
    store = open_store(run.id)
    return " ".join(summary.advice(store, store.progress(), store.setup()))


def test_the_preset_finds_varied_failures_that_keep_their_label(mnist_train, tmp_path):
    run = generate(inputs=2000)
    run.export(tmp_path / "out.npz")
    images, labels, predictions, seeds = map(
        np.load(tmp_path / "out.npz").get, ("images", "labels", "predictions", "seed_ids")
    )
    assert run.summary["failures"] >= 0.6 * run.summary["inputs"] == 1200
    assert (audit(images) == labels).mean() >= 0.9
    spreads = spread(to_device(images, CPU), labels, mnist_train)
    assert min(spreads[label] for label in range(10)) >= 0.6
    assert load_network("lenet1").module(pixels(images)).argmax(1).tolist() == predictions.tolist()
    assert (set(seeds), run.summary["neurons"], advice(run)) == ({-1}, 52, "")


def test_it_stops_at_the_desired_coverage_which_only_failures_earn():
    run = generate(coverage=1, inputs=2000, batch_size=1)
    assert (run.coverage["nc:0.6"], run.curves["nc:0.6"][0]) == (1, 0)
    assert run.summary["failures"] <= 100
    assert fuzzlens.measure("lenet1", run.images, layers="fuzzgan", criteria="nc:0.6").coverage == {"nc:0.6": 1}


@pytest.mark.parametrize("guide", ["nc:0.6", "tknc:1"])
def test_it_aims_only_at_what_the_guide_has_left_uncovered(guide):
    search = campaign(model="lenet1", strategy="fuzzgan", guide=guide, batch_size=6)
    search.step()
    covered = search.tracker.criteria[guide].by_neuron().numpy() == 1
    assert 0 < covered.sum() < 52
    starts = search.strategy.context.generator.steered.starts
    for seed in range(20):
        links = search.strategy.propose(np.random.default_rng(seed), Allowance(math.inf, math.inf)).lineages.links
        assert not covered[starts[links[:, 0, 0].astype(int)] + links[:, 0, 2].astype(int)].any()


def test_lookalikes_share_a_group_within_and_across_batches_and_a_restore(mnist):
    images = to_device(mnist.images[:200], CPU)
    nudged = (images.int() + torch.randint(-8, 9, images.shape)).clamp(0, 255).byte()
    first, second, kinds = NearDuplicateIndex(784, CPU), NearDuplicateIndex(784, CPU), np.zeros(200, int)
    groups = first.groups(torch.cat([images, nudged]), np.zeros(400, int))
    assert groups.tolist() == [*range(200)] * 2
    second.restore([first.journal()[0]])
    assert second.groups(nudged, kinds).tolist() == [*range(200)]
    assert second.groups(nudged, kinds + 1).min() == 200


def test_a_collapsed_generators_image_counts_once_per_class(tmp_path):
    bundle = GeneratorFile.load(locate_generator("mnist-lenet1"), CPU)
    bundle.steered.reconstructor.body[-1].weight.data.zero_()
    bundle.steered.reconstructor.body[-1].bias.data.fill_(-20)
    bundle.save(tmp_path / "blank.safetensors")
    run = generate(generator=tmp_path / "blank.safetensors", inputs=500)
    assert (run.summary["findings"], run.summary["confirmed"]) == (9, 0)
    assert run.findings.repeats.sum() + 9 == run.summary["failures"] > 400
    assert "repeats itself" in advice(run)


def test_a_paused_campaign_ends_like_an_undisturbed_one(monkeypatch):
    monkeypatch.setattr(Campaign, "commit_seconds", 0)
    values = {**files.read_values("mnist-fuzzgan"), "budget": {"inputs": 1000}, "device": "cpu"}
    store = create_run(CampaignSettings.build(values))
    worker.work(store, watch=lambda: store.last_step() == 5 and control.pause(store))
    assert_same_results(fuzzlens.open_run(store.id).resume(), generate(inputs=1000))


def test_a_generator_made_for_another_model_is_noticed():
    changed = load_network("lenet1").module
    changed.fc1.bias.data += 0.1
    assert "made for other weights" in advice(generate(changed, inputs=10))
    with pytest.raises(FuzzLensError, match=r"made for lenet1, whose layers differ from lenet5's.*generator train"):
        generate("lenet5")
    with pytest.raises(FuzzLensError, match="none is bundled for lenet5"):
        fuzz(strategy="fuzzgan")
    with pytest.raises(FuzzLensError, match="Set layers to 'fuzzgan'"):
        generate(layers="weighted")
