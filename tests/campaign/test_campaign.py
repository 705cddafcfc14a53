import sys

import numpy as np
import pytest
import torch
from torch import nn

import fuzzlens
from benchmarks.auditor import audit
from fuzzlens.campaign.results import advice
from fuzzlens.campaign.sentences import wrong_seeds_sentence
from fuzzlens.errors import FuzzLensError
from fuzzlens.models import load_network
from fuzzlens.runs.catalogue import list_runs, open_store
from fuzzlens.strategies import corpus
from fuzzlens.strategies.mutation import MutationSearch
from tests.helpers import REFERENCE, assert_same_results, campaign, fuzz, noise_images, pixels


@pytest.mark.slow
@pytest.mark.parametrize(("model", "inputs"), [("lenet5", 30_000), (REFERENCE, 8000)], ids=["bundled", "own"])
def test_the_preset_finds_real_failures(model, inputs):
    profile_data = "mnist:train" if model == "lenet5" else "mnist:test"  # only the bundled model's profile is shipped
    run = fuzzlens.fuzz(model, "mnist:test", preset="mnist-deephunter", inputs=inputs, profile_data=profile_data)
    findings, images = run.findings, run.images
    confirmed = (findings.verdict == "confirmed").to_numpy()
    assert confirmed.sum() == run.summary["confirmed"]
    assert confirmed.sum() >= inputs / 150
    assert (audit(images) == findings.label.to_numpy())[confirmed].mean() >= 0.97
    assert not findings.duplicated(["seed_id", "prediction"]).any()
    assert len(findings) + findings.repeats.sum() == run.summary["failures"]
    assert run.mutators[["inputs", "failures", "confirmed"]].sum().to_dict().items() <= run.summary.items()
    assert run.summary["seeds_broken"] == findings[confirmed].seed_id.nunique()
    module = load_network(model).module.eval()
    assert [module(image[None]).argmax().item() for image in pixels(images)] == findings.prediction.tolist()
    assert (findings.prediction != findings.label).all()
    assert (run.curves[list(run.coverage)].diff().dropna() >= 0).all(axis=None)


def test_a_better_repeat_supersedes_a_finding_whose_link_still_works():
    run = fuzz(seeds=15, inputs=6000, mutators=["translate:x=-0.25..0.25:y=-0.25..0.25"], strategy="random")
    every = [run.finding(number) for number in range(1, run.findings.id.max() + 1)]
    steps = [(old, run.finding(old.superseded_by)) for old in every if old.superseded_by]
    assert len(steps) == len(every) - len(run.findings)
    assert {(old.verdict, new.verdict) for old, new in steps} >= {("doubtful", "confirmed")}
    for old, new in steps:
        assert old.seed_id == new.seed_id
        assert old.prediction == new.prediction
        if old.verdict == new.verdict:
            assert new.change < 0.75 * old.change
        else:
            assert new.verdict == "confirmed"


@pytest.mark.parametrize("inputs", [1, 511, 513])
def test_an_inputs_budget_is_met_exactly(inputs):
    assert fuzz(inputs=inputs).summary["inputs"] == inputs


@pytest.mark.parametrize("passes", [3, 100, 3000])
def test_a_passes_budget_is_never_exceeded_and_counts_what_the_model_did(passes):
    search, forward = campaign(mutators=["fgsm", "pgd:steps=1..4"], budget={"passes": passes}), []
    search.model.network.module.register_forward_hook(
        lambda _, x, z: forward.append(len(z) * (3 if z.requires_grad else 1))
    )
    while not search.step():
        pass
    assert passes - 13 < search.progress.passes == sum(forward) <= passes


def test_time_and_coverage_budgets_end_at_the_first_step_that_reaches_them():
    seconds = fuzz(seconds=0.3).curves.seconds
    assert seconds.iloc[-2] < 0.3 <= seconds.iloc[-1]
    kmnc = fuzz(coverage=0.45).curves["kmnc:1000"]
    assert kmnc.iloc[-2] < 0.45 <= kmnc.iloc[-1]


def test_a_budget_of_zero_reports_the_seeds_coverage(mnist):
    run = fuzz(inputs=0, mutators=[])
    assert run.state == "finished"
    assert len(run.curves) == 1
    assert len(run.findings) == 0
    assert run.coverage == fuzzlens.measure("lenet5", mnist.images[run.seeds.seed_id]).coverage


def test_seeds_that_are_already_wrong_are_reported_and_never_findings(mnist):
    labels = mnist.labels[:10].copy()
    labels[:3] = (labels[:3] + 1) % 10
    run = fuzz("lenet5", mnist.images[:10], labels, mutators=["contrast:factor=1"], inputs=300)
    assert run.summary["failures"] == 0
    assert run.seeds.seed_id.tolist() == list(range(3, 10))
    assert wrong_seeds_sentence(open_store(run.id).setup()).startswith("3 seeds were already misclassified")


def notes(run):
    store = open_store(run.id)
    return " ".join(advice(store, store.progress(), store.setup()))


def test_destroyed_images_count_towards_nothing_and_the_run_says_so():
    run = fuzz(mutators=["brightness:offset=1"], inputs=1000, counted="valid")
    assert run.summary["invalid"] == 1000
    assert run.summary["failures"] == 0
    assert run.curves["kmnc:1000"].nunique() == 1
    assert "100% of the inputs break the constraint" in notes(run)


def test_which_inputs_count_is_a_setting():
    rules = ("failures", "passing", "valid")
    failures, passing, valid = (fuzz(strategy="random", inputs=1000, counted=r).coverage["kmnc:1000"] for r in rules)
    assert fuzz(inputs=0).coverage["kmnc:1000"] < failures < passing < valid


def test_a_model_that_never_fails_gets_its_margin_and_a_next_step():
    net = nn.Sequential(nn.Flatten(), nn.Linear(64, 2))
    net[1].weight.data.zero_()
    net[1].bias.data = torch.tensor([3.0, 0.5])
    run = fuzz(net, noise_images(), inputs=11_000)
    assert run.seeds.tries.sum() == 11_000
    assert "stalled" in notes(run)
    assert "still led by 2.5 logits. Widen" in notes(run)


def test_an_answer_that_depends_on_the_batch_size_is_no_finding():
    class Wobbly(nn.Sequential):
        def forward(self, x):
            return 0 * super().forward(x) + torch.tensor([0, 1e-5 if len(x) > 100 else -1e-5])

    run = fuzz(Wobbly(nn.Flatten(), nn.Linear(64, 2)), noise_images(), inputs=512)
    assert run.curves.dropped.iloc[-1] > 100
    assert run.summary["failures"] == 0


def test_colour_images_that_are_not_square_work_with_every_mutator():
    net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 8 * 12, 5))
    every = ["contrast", "brightness", "blur", "noise", "translate", "scale", "shear", "rotate", "fgsm", "pgd", "mdiim"]
    run = fuzz(net, noise_images(20, (10, 14, 3)), mutators=every, inputs=1000)
    assert set(run.findings.verdict) == {"unchecked"}
    assert net(pixels(run.images)).argmax(1).tolist() == run.findings.prediction.tolist()


def test_the_random_seed_decides_the_findings():
    one, again, other = (fuzz(inputs=1500, random_seed=seed) for seed in (1, 1, 2))
    assert_same_results(one, again)
    assert not one.findings.equals(other.findings)


@pytest.mark.parametrize(
    "strategy",
    [
        "deephunter:keep=1",
        "deephunter:deeptest",
        "random:keep=0.5",
        "adaptive",
        "survey",
        "deepxplore",
        "dlfuzz",
        "attack",
    ],
)
def test_a_restored_campaign_goes_on_identically_even_past_a_full_corpus(monkeypatch, strategy):
    monkeypatch.setattr(corpus, "MAX_MUTANTS", 8)
    values = {
        "strategy": strategy,
        "model": "lenet1",
        "batch_size": 32,
        "criteria": ["tknp", "nbc:corners=both", "svc", "dsc:traces=200", "nlc", "novelty"],
    }
    original, restored, journal = campaign(**values), campaign(**values), []
    for _ in range(12):
        original.step()
        checkpoint = original.drain_commit_batch()
        journal.append(checkpoint.journal)
    restored.restore(original.progress, {key: array.copy() for key, array in checkpoint.state.items()}, journal)
    if isinstance(original.strategy, MutationSearch):
        assert len(original.strategy.corpus) == len(original.strategy.context.seeds) + 8
    for _ in range(6):
        original.step()
        restored.step()
    np.testing.assert_equal(original.drain_commit_batch().state, restored.drain_commit_batch().state)


def test_python_work_per_step_does_not_grow_with_the_batch():
    def calls(batch_size):
        search, count = campaign(batch_size=batch_size, mutators=["contrast", "noise", "rotate:angle=1"]), []
        search.step()
        sys.setprofile(lambda *event: count.append(1))
        search.step()
        sys.setprofile(None)
        return len(count)

    assert calls(2048) < calls(64) + 1000


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"model": "lenet6"}, "Unknown model 'lenet6'"),
        ({"images": "mnist:valid"}, "Unknown data 'mnist:valid'"),
        ({"images": np.zeros((3, 28, 28)), "labels": [11, 0, 0]}, "label 11, but lenet5 has 10 classes"),
        ({"images": np.zeros((1, 28, 28)), "labels": [8]}, "no usable seed"),
        ({"referee": "lenet5"}, "is the model under test"),
        ({"referee": nn.Sequential(nn.Flatten(), nn.Linear(784, 3))}, "has 3 classes"),
        ({"model": REFERENCE, "images": np.zeros((1, 28, 28)), "guide": "nbc"}, "nbc needs.*--profile-data"),
        ({"model": REFERENCE, "profile_data": noise_images()}, "profile data.*shape"),
        pytest.param(
            {"device": "cuda"},
            "'cuda' is not available",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has CUDA"),
        ),
    ],
)
def test_an_impossible_campaign_is_refused_before_a_run_exists(values, words):
    with pytest.raises(FuzzLensError, match=words):
        fuzz(**values)
    assert list_runs() == []


def test_a_change_of_brightness_is_named_by_what_it_does():
    images = noise_images(40) // 8  # so dark that the offset outweighs the factor
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 2))
    model[1].weight.data = torch.tensor([[0.0], [1.0]]).expand(2, 64).clone()
    model[1].bias.data = torch.tensor([64 * 0.075, 0])
    run = fuzz(model, images, strategy="random", mutators=["brightness:factor=0.9:offset=0.04"], inputs=40)
    assert set(run.findings["cause"]) == {"brightening"}
