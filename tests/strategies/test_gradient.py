import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import fuzzlens
from benchmarks.auditor import audit
from fuzzlens.errors import FuzzLensError
from fuzzlens.models import load_network
from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.strategies import Allowance
from fuzzlens.strategies.walks import STEPS
from tests.helpers import all_passed, campaign, finish, fuzz, noise_images, pixels

UNLIMITED = Allowance(math.inf, math.inf)
RNG = np.random.default_rng


def answers(name, images):
    return load_network(name).module(pixels(images)).argmax(1).numpy()


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "model", "passes"), [("deepxplore", "lenet1", 100_000), ("dlfuzz", "lenet5", 6000)])
def test_the_presets_find_real_failures(preset, model, passes):
    run = fuzzlens.fuzz(model, "mnist:test", preset=f"mnist-{preset}", passes=passes, device="cpu")
    findings, confirmed = run.findings, (run.findings.verdict == "confirmed").to_numpy()
    assert confirmed.sum() >= 50
    assert (audit(run.images) == findings.label.to_numpy())[confirmed].mean() >= 0.95
    assert answers(model, run.images).tolist() == findings.prediction.tolist()


def test_a_deepxplore_failure_has_a_right_peer_and_records_every_answer():
    run = fuzz("lenet1", strategy="deepxplore:against=10", passes=40_000, referee="none")
    peers = np.stack([answers(name, run.images) for name in ("lenet4", "lenet5")], 1)
    assert len(peers) > 20
    assert (peers == run.findings.label.to_numpy()[:, None]).any(1).all()
    assert [run.finding(number).peer_predictions for number in run.findings.id] == peers.tolist()
    assert run.curves.dropped.iloc[-1] > 0


@pytest.mark.parametrize("strategy", ["deepxplore", "dlfuzz", "dlfuzz:weight=0", "dlfuzz:step=0.045", "attack"])
def test_passes_are_what_the_models_really_did(strategy):
    search, counted = campaign(strategy=strategy, budget={"passes": 2001}), []
    for model in (search.model, *search.strategy.context.peers):
        model.network.module.register_forward_hook(
            lambda _, x, z: counted.append(len(z) * (3 if z.requires_grad else 1))
        )
    assert 2001 - 16 < finish(search).passes == sum(counted) <= 2001


def walk(change, steps):
    strategy = campaign(strategy=f"deepxplore:change={change}", batch_size=32).strategy
    for step in range(steps):
        proposal = strategy.propose(RNG(step), UNLIMITED)
    return proposal, proposal.images.int()[:, 0], proposal.references.int()[:, 0]


def test_light_moves_every_pixel_alike():
    _, images, seeds = walk("light", 3)
    for image, seed in zip(images, seeds, strict=True):
        assert any((image - (seed + shift).clamp(0, 255)).abs().max() <= 1 for shift in (-76.5, -25.5, 25.5, 76.5))


def test_occlusion_repaints_only_its_rectangle():
    proposal, images, seeds = walk("occlusion", 4)
    for changed, (left, top) in zip(images != seeds, proposal.lineages.links[:, 0, 3:].astype(int), strict=True):
        assert changed.sum() == changed[top : top + 10, left : left + 10].sum() > 0


def test_blackout_only_darkens_small_squares():
    _, images, seeds = walk("blackout", 2)
    assert (images[images != seeds] == 0).all()
    assert 0 < (images != seeds).sum((1, 2)).max() <= 2 * 6 * 6


def first_step(strategy, objective, step):
    """The first images that a strategy proposes, and those that the paper's formula gives."""
    proposal = strategy.propose(RNG(0), UNLIMITED)
    x = to_unit(proposal.references).requires_grad_()
    (gradient,) = torch.autograd.grad(objective(x, torch.arange(len(x)), proposal.labels).sum(), x)
    moved = x + step * gradient / gradient.square().mean((1, 2, 3), keepdim=True).sqrt()
    return (proposal.images.int() - to_bytes(moved.detach())).abs().max()


def test_the_steps_follow_the_papers_objectives():
    one, four, five = (load_network(name).module for name in ("lenet1", "lenet4", "lenet5"))

    def joint(x, rows, labels):
        return (one(x) + four(x) - 2 * five(x))[rows, labels]

    def runners_up(x, rows, labels):
        ranked = five(x).sort(descending=True).values
        return ranked[:, 1:5].sum(1) / 2 - ranked[:, 0]

    assert first_step(campaign(strategy="deepxplore:weight=0:change=occlusion:occlusion=1").strategy, joint, 0.1) <= 1
    assert first_step(campaign(strategy="dlfuzz:weight=0").strategy, runners_up, 0.02) <= 1
    assert first_step(campaign(strategy="dlfuzz:weight=1").strategy, runners_up, 0.02) > 1


def test_a_later_dlfuzz_step_follows_the_gradient_at_the_input_that_it_has_read():
    model = load_network("lenet5").module
    strategy = campaign(strategy="dlfuzz:weight=0", batch_size=16).strategy
    first = strategy.propose(RNG(0), UNLIMITED)
    second = strategy.propose(RNG(1), UNLIMITED)

    ranks = model(to_unit(first.references)).argsort(descending=True)
    x = to_unit(first.images).requires_grad_()
    logits = model(x)
    ranked = logits.gather(1, ranks)
    (gradient,) = torch.autograd.grad((ranked[:, 1:5].sum(1) / 2 - ranked[:, 0]).sum(), x)
    moved = x + 0.02 * gradient / gradient.square().mean((1, 2, 3), keepdim=True).sqrt()
    assert torch.allclose(first.reading.logits, logits, atol=1e-4)
    assert (second.images.int() - to_bytes(moved.detach())).abs().max() <= 1


def test_a_dlfuzz_walk_of_five_steps_takes_five_gradients_and_one_more_reading():
    strategy = campaign(strategy="dlfuzz", batch_size=4).strategy
    assert [strategy.propose(RNG(step), UNLIMITED).passes.tolist() for step in range(5)] == [
        [passes] * 4 for passes in (6, 3, 3, 3, 1)
    ]


@pytest.mark.parametrize(
    ("valid", "seeds", "steps"),
    [([1, 0, 1, 1], [0, 2, 3], [2, 2, 2]), ([1, 0, 1, 0], [4, 5, 0, 2], [1, 1, 2, 2])],
)
def test_new_dlfuzz_walks_wait_until_they_fill_half_the_batch(valid, seeds, steps):
    strategy = campaign(strategy="dlfuzz", batch_size=4).strategy
    first = strategy.propose(RNG(0), UNLIMITED)
    strategy.observe(RNG(0), first, replace(all_passed(np.zeros(4)), valid=np.array(valid, bool)))
    second = strategy.propose(RNG(1), UNLIMITED)
    assert second.lineages.seed.tolist() == seeds
    assert second.lineages.last_links[:, STEPS].tolist() == steps
    assert torch.equal(second.parents, strategy.context.seeds[seeds])
    # Each image went on from its own seed, and from no other walk's.
    distances = torch.cdist(second.images.flatten(1).float(), strategy.context.seeds[:6].flatten(1).float())
    assert distances.argmin(1).tolist() == seeds


def test_dlfuzz_resumes_from_a_state_that_holds_no_direction():
    search = campaign(strategy="dlfuzz", batch_size=8)
    search.step()
    state = search.strategy.state()
    del state["device/direction"]
    resumed = campaign(strategy="dlfuzz", batch_size=8).strategy
    resumed.restore(state, [])
    before = to_bytes(torch.from_numpy(state["device/position"])).float()
    expected = search.strategy.propose(RNG(1), UNLIMITED).images - before
    found = resumed.propose(RNG(1), UNLIMITED).images - before
    assert torch.cosine_similarity(found.flatten(1), expected.flatten(1)).min() > 0.9


def test_dlfuzz_selects_the_neurons_that_each_rule_names():
    def chosen(selection):
        search = campaign(strategy=f"dlfuzz:selection={selection}", batch_size=96)
        reading = search.model.read(search.strategy.context.seeds[:96])
        layers = reading.neurons.split([6, 16, 120, 84, 10], 1)
        scaled = torch.cat([(x - x.amin(1, True)) / (x.amax(1, True) - x.amin(1, True)) for x in layers], 1)
        return search.strategy.choose_neurons(RNG(0), reading), scaled

    (often, scaled), (rarely, _) = chosen("often"), chosen("rarely")
    activity = (scaled > 0.5).float().mean(0)
    assert activity[often].mean() > activity.mean() + 0.05 > activity[rarely].mean() + 0.1
    assert ((scaled.gather(1, chosen("near")[0]) - 0.525).abs() < 0.226).all()
    weights = [value for name, value in load_network("lenet5").module.state_dict().items() if "weight" in name]
    heaviest = torch.cat([value.flatten(1).mean(1) for value in weights]).topk(24).indices
    assert set(chosen("heavy")[0].flatten().tolist()) == set(heaviest.tolist())


@pytest.mark.parametrize(("bound", "queued"), [(10, [0, 1, 0, 1]), (0.001, [0, 0, 0, 0])])
def test_dlfuzz_goes_on_only_from_gains_within_the_bound(bound, queued):
    strategy = campaign(strategy=f"dlfuzz:steps=1:bound={bound}", batch_size=4).strategy
    first = strategy.propose(RNG(0), UNLIMITED)
    strategy.observe(RNG(0), first, all_passed(np.array([0, 3, 0, 1])))
    second = strategy.propose(RNG(1), UNLIMITED)
    assert (second.parents == first.images).flatten(1).all(1).tolist() == queued
    assert (second.lineages.seed == first.lineages.seed).tolist() == queued


def test_steps_below_a_grey_level_add_up():
    strategy = campaign(strategy="dlfuzz:step=0.0001:steps=50:weight=0", batch_size=8).strategy
    first, *_, last = (strategy.propose(RNG(step), UNLIMITED) for step in range(40))
    assert torch.equal(first.images, first.references)
    assert (last.images != last.references).flatten(1).any(1).all()


@pytest.mark.parametrize("strategy", ["deepxplore:weight=0", "dlfuzz:weight=0", "adaptive:weight=0", "attack"])
def test_a_baseline_ignores_its_guide(strategy):
    passes = 6000 if "xplore" in strategy else 1500
    values = {"strategy": strategy, "passes": passes, "batch_size": 32, "criteria": [], "referee": "none"}
    one, other = (fuzz("lenet1", guide=guide, **values).findings for guide in ("kmnc:1000", "vsc"))
    assert len(one) > 0
    assert one.equals(other)


@pytest.mark.parametrize("name", CriterionSettings.members)
def test_every_criterion_guides_every_kind_of_search_on_colour_images(name):
    net, peer = (
        nn.Sequential(nn.Conv2d(3, 4, 3), nn.Flatten(), nn.Linear(384, 12), nn.ReLU(), nn.Linear(12, 3)) for _ in "ab"
    )
    for layer in (net[2], net[4], peer[2], peer[4]):
        layer.weight.data = 5 * (layer.weight.data - layer.weight.data.mean(1, keepdim=True))
    images, spelling = noise_images(230, (10, 14, 3)), CriterionSettings.parse(name).spelling
    values = {
        "profile_data": images[30:],
        "guide": name,
        "criteria": [],
        "inputs": 400,
        "batch_size": 40,
        "counted": "valid",
        # On noise, only a black border gives the neurons something new.
        "mutators": ["brightness", "contrast", "noise", "rotate:fill=black", "translate:fill=black"],
    }
    for strategy, peers in (("deephunter", ()), ("adaptive", ()), ("dlfuzz", ()), ("deepxplore", [peer])):
        run = fuzz(net, images[:3], strategy=strategy, peers=peers, **values)
        assert run.curves[spelling].is_monotonic_increasing
        assert run.summary["inputs"] == 400
        if strategy == "deephunter":
            assert run.curves[spelling].nunique() > 1


@pytest.mark.parametrize("side", [32, 96, 224])
@pytest.mark.parametrize("strategy", ["dlfuzz", "attack"])
def test_the_default_steps_stay_within_the_default_constraint_at_any_size(strategy, side):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(3, 4, 4, stride=4), nn.ReLU(), nn.Flatten(), nn.Linear(side**2 // 4, 3))
    run = fuzz(net, noise_images(8, (side, side, 3)), strategy=strategy, guide="nc", criteria=[], inputs=8)
    assert (run.summary["inputs"], run.summary["invalid"]) == (8, 0)
    assert run.summary["findings"] > 0


class Rounded(nn.Sequential):
    def forward(self, x):
        return super().forward(x.detach())


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"peers": ["lenet5"]}, "is the model under test"),
        ({"peers": ["mnist-referee"]}, "also the referee"),
        ({"peers": [nn.Sequential(nn.Flatten(), nn.Linear(784, 3))]}, "has 3 classes"),
        ({"peers": [Rounded(nn.Flatten(), nn.Linear(784, 10))]}, "needs gradients"),
        ({"peers": ["lenet1"], "strategy": "dlfuzz"}, "does not use peers"),
        ({"model": nn.Sequential(nn.Flatten(), nn.Linear(64, 3)), "images": noise_images()}, "--peer"),
    ],
)
def test_impossible_peers_are_refused(values, words):
    with pytest.raises(FuzzLensError, match=words):
        fuzz(**{"strategy": "deepxplore", **values})
