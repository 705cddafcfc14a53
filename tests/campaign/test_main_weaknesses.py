"""Main weaknesses: few, measured on images that the search did not use, and true of those."""

import zlib

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import fuzzlens
from benchmarks.main_weaknesses import uniform_rate
from fuzzlens.campaign import verdicts
from fuzzlens.campaign.job import CampaignJob
from fuzzlens.campaign.measuring.record import MainWeaknesses
from fuzzlens.campaign.measuring.stories import NOT_TURNED, ChangeTally, Story, stories_in
from fuzzlens.campaign.presets import load_campaign
from fuzzlens.campaign.weaknesses import discoveries, newest_in_kind
from fuzzlens.errors import RunError
from fuzzlens.records import RunState
from fuzzlens.repair.causes import find_causes
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run
from tests.helpers import assert_same_results, cli, cli_json, fuzz

pytestmark = pytest.mark.usefixtures("forget_components")

SURVEY = {"strategy": "survey", "guide": "novelty", "criteria": ["novelty"], "referee": "none"}
REAL = ["motion_blur", "translate:-0.085..0.085:-0.085..0.085", "impulse_noise"]


def top_dot(image, severity):
    """A faint dot, which nobody would mind."""
    marked = image.clone()
    marked[..., 0, 0] = 7 / 255 * (severity >= 1)
    return marked


def low_dot(image, severity):
    marked = image.clone()
    marked[..., -1, 0] = 7 / 255 * (severity >= 1)
    return marked


def wipe_out(image, severity):
    return image * 0


class Planted(torch.nn.Module):
    """LeNet-5, but a 3 with all of these dots is an 8."""

    images = 0  # that any of them has read

    def __init__(self, lenet5, *rows):
        super().__init__()
        self.lenet5 = lenet5.logits
        self.rows = rows
        self.unused = torch.nn.Linear(1, 1)

    def forward(self, pixels):
        Planted.images += len(pixels)
        logits = self.lenet5(pixels)
        has_dots = ((pixels[:, 0, self.rows, 0] * 255).round() == 7).all(1)
        return logits + 100 * (has_dots & (logits.argmax(1) == 3))[:, None] * (torch.arange(10) == 8)


def survey(model, mnist, images=2500, **values):
    values = {**SURVEY, "seeds": 200, "inputs": 8000, "mutators": REAL, **values}
    return fuzz(model, mnist.images[:images], mnist.labels[:images], **values)


def test_a_planted_weakness_leads_and_a_repair_trains_against_it(lenet5, mnist):
    run = survey(Planted(lenet5, 0), mnist, mutators=["shadow", "rotate:-15..15", "gaussian_noise", top_dot])
    first = run.summary["main_weaknesses"][0]
    assert (first["needs"], first["labels"], first["prediction"], first["rate"]) == (["top_dot"], [3], 8, 1)
    assert run.main_weaknesses.sentence[0].startswith("Under top dot at severity ")
    assert run.main_weaknesses.sentence[0].endswith("of the images of 3 turn into 8.")
    (cause,) = find_causes([run.store], RepairSettings.build({"runs": [run.id], "worst": 1}))
    assert cause.name == "top_dot"

    seeds = {seed.id for seed in run.store.seeds()}
    pictured = [row for weakness in run.summary["main_weaknesses"] for row in weakness["rows"]]
    assert len(first["rows"]) == 6
    assert set(mnist.labels[first["rows"]]) == {3}
    assert not seeds & set(pictured)


def test_a_pair_is_a_weakness_if_neither_half_is(lenet5, mnist):
    run = survey(Planted(lenet5, 0, -1), mnist, mutators=[top_dot, low_dot], strategy="survey:pairs=0.5")
    first = run.summary["main_weaknesses"][0]
    assert (sorted(first["needs"]), first["labels"], first["prediction"]) == (["low_dot", "top_dot"], [3], 8)
    assert "though not under either alone" in run.main_weaknesses.sentence[0]


def test_measuring_is_paid_for_by_the_budget(lenet5, mnist):
    model = Planted(lenet5, 0)
    Planted.images = 0
    survey(model, mnist, inputs=1, mutators=[top_dot])
    set_up = Planted.images - 1
    Planted.images = 0
    run = survey(model, mnist, mutators=[top_dot], inputs=3000)
    assert run.summary["inputs"] == run.summary["passes"] == 3000
    assert Planted.images - set_up == pytest.approx(3000, abs=100)  # finding each failure's cause takes a few more
    assert 400 < run.store.progress().measuring_inputs <= 600


@pytest.mark.slow
def test_the_intervals_hold_the_rates_on_all_the_images_and_allow_for_the_choice(lenet5, mnist):
    has_held = []
    for seed in range(3):  # one run's weaknesses share their images, and so their luck
        weaknesses = fuzz(**SURVEY, inputs=15_000, mutators=REAL, random_seed=seed).summary["main_weaknesses"]
        harms = [weakness["harm"] for weakness in weaknesses]
        assert harms == sorted(harms, reverse=True)
        for weakness in weaknesses:
            rate = uniform_rate(weakness, lenet5, mnist.images, mnist.labels, "black")
            has_held.append(weakness["low"] <= rate <= weakness["high"])
            turned = round(weakness["rate"] * weakness["images"])
            plain = binomtest(turned, weakness["images"]).proportion_ci(method="wilson")
            assert weakness["low"] < plain.low < plain.high < weakness["high"]
    assert len(has_held) >= 20
    assert np.mean(has_held) >= 0.9


def test_random_answers_single_out_no_class(lenet5, mnist):
    known = {image.tobytes() for image in mnist.images[:2500]}

    class Guessing(torch.nn.Module):
        def forward(self, pixels):
            logits = lenet5.logits(pixels).detach()
            for row, image in enumerate((pixels.detach() * 255).round().byte().numpy()):
                if image.tobytes() not in known:
                    logits[row] = torch.tensor(np.random.default_rng(zlib.crc32(image.tobytes())).normal(size=10))
            return logits

    weaknesses = survey(Guessing(), mnist).summary["main_weaknesses"]
    assert len(weaknesses) >= 3
    assert {(weakness["prediction"], len(weakness["labels"])) for weakness in weaknesses} == {(None, 10)}


@settings(max_examples=20, deadline=None, derandomize=True)
@given(classes=st.integers(2, 40), images=st.integers(30, 3000), rate=st.floats(0.02, 0.9), skew=st.floats(0, 1.5))
def test_luck_seldom_names_a_class_however_uneven_the_data(classes, images, rate, skew):
    rng = np.random.default_rng(0)
    shares = np.arange(1, classes + 1) ** -skew
    named = 0
    for _ in range(20):
        labels = rng.choice(classes, images, p=shares / shares.sum())
        wrong = (labels + rng.integers(1, classes, images)) % classes
        tally = ChangeTally(labels, np.where(rng.random(images) < rate, wrong, NOT_TURNED))
        named += stories_in([tally], classes) not in ([[]], [[Story(None)]])
    assert named <= 1


def test_a_change_that_destroys_the_label_is_left_out(mnist):
    run = survey("lenet5", mnist, mutators=[wipe_out], inputs=3000, referee="mnist-referee")
    measured = MainWeaknesses.of(run.store)
    assert (list(measured.weaknesses), measured.unrecognised) == ([], 1)
    assert "the referee no longer sees the label" in run.view().sentences[0]
    unchecked = survey("lenet5", mnist, mutators=[wipe_out], inputs=3000)
    assert unchecked.view().blocks[0].examples[0].marks == ["unchecked"]


def test_too_few_images_give_examples_and_the_search_the_whole_budget(mnist):
    run = survey("lenet5", mnist, images=150, inputs=3000)
    assert (run.summary["main_weaknesses"], run.summary["inputs"]) == ([], 3000)
    assert run.store.progress().measuring_inputs == 0
    assert run.view().sentences[0].startswith("There are too few images to measure any weakness")
    assert "These are examples" in run.view().sentences[0]


def test_a_survey_keeps_half_of_a_small_set_back(mnist):
    run = survey("lenet5", mnist, images=400, seeds=500, inputs=6000)
    assert len(run.store.seeds()) == 200
    assert run.summary["main_weaknesses"]
    assert (
        len(survey("lenet5", mnist, images=400, seeds=500, inputs=10, strategy="survey:measure=0").store.seeds()) == 400
    )


def test_a_run_that_is_paused_while_it_measures_ends_like_an_undisturbed_one(monkeypatch):
    values = {**SURVEY, "seeds": 100, "inputs": 5000, "mutators": REAL, "device": "cpu"}
    undisturbed = fuzzlens.fuzz("lenet5", "mnist:test", **values)
    store = create_run(load_campaign(None, values))
    step = CampaignJob.step

    def pausing(job):
        if job._measuring and job._measuring.race.images:
            control.pause(store)
        return step(job)

    with monkeypatch.context() as patch:
        patch.setattr(CampaignJob, "step", pausing)
        worker.work(store)
    paused = fuzzlens.open_run(store.id)
    assert (paused.state, paused.summary["main_weaknesses"]) == (RunState.PAUSED, [])
    assert paused.resume().summary["main_weaknesses"] == undisturbed.summary["main_weaknesses"] != []
    assert_same_results(paused, undisturbed)


@pytest.mark.parametrize(
    ("preset", "changes", "needs"),
    [
        ("mnist-deephunter", {"mutators": ["rotate"]}, "rotate"),
        ("mnist-deephunter", {"strategy": "attack:eps=0.15:steps=3", "constraint": "none"}, "pgd"),
        ("mnist-deepxplore", {"strategy": "deepxplore:change=occlusion:steps=4"}, "occlusion"),
        ("mnist-dlfuzz", {"strategy": "dlfuzz:step=0.05"}, "gradient_noise"),
        ("mnist-fuzzgan", {"strategy": "fuzzgan:refine=0"}, "generation"),
    ],
)
def test_any_campaign_can_be_measured_afterwards(preset, changes, needs):
    run = fuzz("lenet1", preset=preset, inputs=400, **changes)
    before = run.summary
    assert before["main_weaknesses"] == []
    after = run.measure_weaknesses().summary
    assert {tuple(weakness["needs"]) for weakness in after.pop("main_weaknesses")} == {(needs,)}
    assert {**after, "main_weaknesses": []} == before
    assert run.view().blocks[0].title == "Main weaknesses"


def test_the_command_measures_and_prints_them_all():
    run = fuzz(mutators=["translate", "rotate"], inputs=1000)
    weaknesses = cli_json("weaknesses", run.id)["main_weaknesses"]
    assert weaknesses == run.summary["main_weaknesses"] != []
    printed = cli("weaknesses", run.id).stdout
    assert all(sentence in printed for sentence in run.main_weaknesses.sentence)


def test_changed_data_is_not_measured_and_the_run_stays_finished(tmp_path, mnist):
    data = tmp_path / "digits.npz"
    np.savez(data, images=mnist.images[:500], labels=mnist.labels[:500])
    run = fuzz(images=str(data), mutators=["rotate"], inputs=500, guide="novelty", criteria=["novelty"])
    np.savez(data, images=mnist.images[1:501], labels=mnist.labels[1:501])
    with pytest.raises(RunError, match="data has changed"):
        run.measure_weaknesses()
    verdicts.begin(run.store, verdicts.plan_measuring(run.store))  # as the dashboard does
    worker.work(run.store)
    assert run.state == RunState.FINISHED
    assert "data has changed" in run.view().sentences[0]


def test_a_rare_class_gets_seeds_and_a_class_with_none_is_untested(mnist):
    labels = mnist.labels[:3000]
    rows = np.concatenate([np.flatnonzero(labels < 8), np.flatnonzero(labels == 8)[:4]])
    run = fuzz(images=mnist.images[rows], labels=labels[rows], seeds=80, inputs=3000, **SURVEY, mutators=REAL)
    assert len(run.store.seeds()) == 80
    assert run.seeds.label.value_counts().reindex(range(9)).min() >= 2
    assert run.summary["untested"] == [9]
    view = run.view()
    assert "Untested: 9 (no seed)." in " ".join([*view.sentences, view.blocks[0].caption])
    assert "9 (untested)" in run.figure().to_json()


def test_one_image_cannot_fill_the_first_screen(mnist):
    run = survey("lenet5", mnist, images=150, seeds=150, inputs=6000)
    assert run.findings.seed_id.value_counts().max() > 3
    assert len({run.finding(finding).seed_id for finding in run.weaknesses.finding[:10]}) == 10
    assert len({finding.seed_id for finding in newest_in_kind(run.store, discoveries(run.store), 8)}) == 8
