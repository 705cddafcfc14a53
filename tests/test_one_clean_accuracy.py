"""The health check, the scorecard, the diff and the assessment give one clean accuracy, from all the images."""

import re

import numpy as np
import pytest
import torch
from torch import nn
from typer.testing import CliRunner

import fuzzlens
from fuzzlens.cli import app
from fuzzlens.diffs.results import CleanPairs, compare_models
from fuzzlens.errors import SettingsError
from fuzzlens.progress import silent
from fuzzlens.records import RunState
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.stats import accuracy
from tests.dashboard.helpers import open_page, said, tables
from tests.helpers import cli_json

QUICK = {"device": "cpu", "conditions": "glare"}
READ = []  # the size of each batch that a `ByPixel` has read


class ByPixel(nn.Module):
    """Its answer is written in a colour of the first pixel, against which the others show the brightness.

    A fragile one says the next class once that has changed.
    """

    def __init__(self, colour, is_fragile=False):
        super().__init__()
        self.colour = colour
        self.is_fragile = is_fragile

    def forward(self, x):
        READ.append(len(x))
        lift = x[:, 2, 0, 1]
        answers = ((x[:, self.colour, 0, 0] / x[:, 2, 0, 0].clamp_min(1e-3)) * 4).round().long().clamp(0, 3)
        answers = torch.where((lift > 0.01) & self.is_fragile, answers + 1, answers)
        return 5.0 * nn.functional.one_hot(answers % 4, 4)


def coded(*answers):
    """Images for which `ByPixel(0)` gives the first answers, and `ByPixel(1)` the second."""
    images = np.zeros((len(answers[0]), 2, 2, 3), np.uint8)
    images[:, 0, 0, 2] = 120
    for colour, own in enumerate(answers):
        images[:, 0, 0, colour] = 30 * own
    return images


def wrong_at(labels, is_wrong):
    return np.where(is_wrong, (labels + 1) % 4, labels)


@pytest.fixture
def uneven():
    """600 images of four classes of unequal size, of which the model reads about three in four rightly."""
    labels = np.repeat(range(4), [300, 150, 100, 50])
    answers = wrong_at(labels, np.random.default_rng(0).random(600) < np.array([0.2, 0.3, 0.3, 0.4])[labels])
    return coded(answers, answers), labels, answers == labels


@pytest.mark.parametrize("most_images", [10_000, 200])
def test_every_kind_of_run_gives_the_same_figure(uneven, monkeypatch, most_images):
    monkeypatch.setattr(accuracy, "MOST_IMAGES", most_images)
    images, labels, is_right = uneven
    health = fuzzlens.check(ByPixel(0), images, labels)
    if most_images > len(images):
        assert health.accuracy == is_right.mean()
        assert health.balanced_accuracy == pytest.approx(np.mean([is_right[labels == n].mean() for n in range(4)]))
    card = fuzzlens.scorecard(ByPixel(0), images, labels, images=20, random_seed=5, **QUICK)
    assert (card.images, card.clean, card.summary["classes"]) == (20, health.accuracy, health.classes)
    assert card.expected_accuracy({"glare": 0.001}).value == pytest.approx(health.accuracy, abs=0.001)
    for conditions in ("glare", "none"):
        diff = fuzzlens.diff(ByPixel(0), ByPixel(1), images, labels, images=20, conditions=conditions)
        assert diff.clean["old"] == health.accuracy
        assert diff.summary["balanced"]["old"] == card.summary["balanced_accuracy"] == health.balanced_accuracy


def test_an_assessment_reads_the_clean_images_once_and_states_one_figure(mnist, tmp_path):
    images, labels = mnist.images[:700] // 12, mnist.labels[:700]
    made = fuzzlens.assess("lenet1", images, labels, images=8, seconds=1, referee="none", device="cpu")
    figure = made.health[0].value
    assert figure == f"{made.scorecard.clean:.1%}" != "100.0%"
    assert made.scorecard.store.last_point()["clean_seconds"] == 0
    made.export(tmp_path / "report.html")
    for shown in ((tmp_path / "report.html").read_text(), said(open_page("models", run=made.id).caption)):
        assert re.findall(r"Accuracy is (\S+) on clean images", shown) == [figure]
        assert "rests on all 700 images" in shown


def test_an_assessment_warns_only_of_what_its_user_can_act_on(mnist):
    net = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(2704, 10)).eval()
    net[0].weight.data[:3] = 0
    net.register_parameter("spare", nn.Parameter(torch.zeros(3000, 10)))
    made = fuzzlens.assess(
        net, mnist.images[:60], mnist.labels[:60], seconds=1, images=30, referee="none", device="cpu"
    )
    assert {"Seeds", "Unmeasured"} <= {fact.topic for fact in made.tested if fact.doubtful}
    assert [check.status for check in made.health if check.name == "Dead neurons"] == ["warning"]
    assert [warning.split(":")[0] for warning in made.warnings] == ["Clean accuracy"]
    small = fuzzlens.assess("lenet1", mnist.images[:12], mnist.labels[:12], seconds=1, referee="none")
    assert [warning.split(" the ")[0] for warning in small.warnings] == ["With only 12 images"]
    assert "own test set" not in " ".join(CliRunner().invoke(app, ["assess", "--help"]).stdout.split())


def test_a_sample_that_is_hard_by_chance_is_no_fall():
    labels = np.arange(2000) % 4
    is_wrong = np.isin(np.arange(2000), np.random.default_rng(0).permutation(2000)[:30:2])
    card = fuzzlens.scorecard(ByPixel(0), coded(wrong_at(labels, is_wrong)), labels, images=30, **QUICK)
    assert card.clean > 0.99 > 0.5 == card.cells.accuracy.max()
    assert "no condition clearly lowers it" in card.sentences[0]
    fragile = fuzzlens.scorecard(ByPixel(0, True), coded(wrong_at(labels, is_wrong)), labels, images=30, **QUICK)
    rows = tables(open_page("scorecard", run=fragile.id))[0][1:]
    assert sum(int(row[2].split()[0]) for row in rows) <= 15  # its classes' falls start from the same images


def test_every_kind_of_run_says_that_a_rare_class_is_missed():
    labels = (np.arange(300) < 12).astype(int)
    images = coded(labels * 0, labels)
    names = "good,defect,c,d"
    card = fuzzlens.scorecard(ByPixel(0), images, labels, classes=names, images=20, **QUICK)
    assert card.sentences[0].startswith("Accuracy is 96.0% on clean images (50.0% balanced")
    assert any("misses defect (0 of 12 right)" in warning for warning in card.warnings)
    made = fuzzlens.assess(ByPixel(0), images, labels, classes=names, images=1, seconds=1, referee="none")
    assert made.next_steps[0].title == "Look at the class that it misses"
    assert sum("misses defect" in warning for warning in made.warnings) == 1
    diff = fuzzlens.diff(ByPixel(1), ByPixel(0), images, labels, classes=names, images=20, **QUICK)
    assert diff.verdict == "worse"
    assert "Balanced over the classes, it goes from 100.0% to 50.0%." in diff.sentences


def test_a_pause_among_the_clean_images_loses_and_repeats_nothing(mnist, tmp_path, monkeypatch):
    monkeypatch.setattr("fuzzlens.sweep.job.CLEAN_STEP_SECONDS", 0)
    np.savez(tmp_path / "d.npz", images=mnist.images[:100] // 12, labels=mnist.labels[:100])
    values = {"model": "lenet1", "data": str(tmp_path / "d.npz"), "images": 5, "batch_size": 16, **QUICK}
    store = create_run(ScorecardSettings.build(values))
    job = worker.build(store.settings, silent)
    worker.begin(store, job)
    for _ in range(3):
        job.step()
        job.commit(store, RunState.PAUSED, "")
    assert store.last_point()["within_stage"] == [48, 100]
    control.requeue(store)
    worker.work(store)
    assert [len(part) for part in store.clean_answers()[:3]] == [16, 16, 16]
    whole = fuzzlens.scorecard(values.pop("model"), values.pop("data"), **values)
    assert fuzzlens.open_scorecard(store.id).summary["classes"] == whole.summary["classes"]


def tougher_but(broken, fixed=(), count=300, **options):
    """A diff whose new model is far better under glare, and has these clean images broken and fixed."""
    labels = np.arange(count) % 4
    old, new = (wrong_at(labels, np.isin(np.arange(count), rows)) for rows in (fixed, broken))
    return fuzzlens.diff(ByPixel(0, is_fragile=True), ByPixel(1), coded(old, new), labels, **QUICK | options)


def test_a_clean_loss_is_seen_in_all_the_images_and_not_only_in_the_sample():
    diff = tougher_but(broken=range(0, 104, 4), count=600, images=60)
    assert (diff.verdict, diff.clean["images"], diff.clean["broken"]) == ("mixed", 600, 26)
    assert "clearly worse on the clean images" in diff.sentences[1]
    assert len(diff.broken("clean", limit=20)) == 20
    with pytest.raises(AssertionError, match="clean images"):
        diff.assert_not_worse()


@pytest.mark.parametrize(
    ("broken", "fixed", "verdict", "headline"),
    [
        ((), (), "better", "The new model is better."),
        ((), range(30), "better", "The new model is better."),
        (range(18), range(20, 26), "mixed", "gains in places, but a loss on the clean images (98.0% → 94.0%) is not"),
        (range(0, 32, 4), range(1, 33, 4), "mixed", "gains in places, but a loss for class 0 on the clean images"),
        (range(9), range(20, 28), "better", "gains in places, but a loss on the clean images"),
        (range(9), range(20, 29), "better", "better in places, but a loss of 5 points on the clean images is not"),
    ],
)
def test_the_headline_names_a_clean_loss_that_is_not_ruled_out(broken, fixed, verdict, headline):
    diff = tougher_but(broken, fixed)
    assert diff.verdict == verdict
    assert headline in diff.sentences[0]
    assert diff.view().headline == diff.sentences[0]


def test_equal_models_seldom_differ_on_the_clean_images_alone():
    rng = np.random.default_rng(0)
    labels = np.arange(500) % 10
    pairs = [CleanPairs(*(rng.random((2, 500)) < 0.8), labels) for _ in range(200)]
    verdicts = [compare_models(pair.old[:, None], pair.new[:, None], labels, []).verdict for pair in pairs]
    assert verdicts.count("no clear difference") >= 194


def test_condition_none_compares_the_clean_images_alone(tmp_path):
    READ.clear()
    diff = tougher_but(broken=range(0, 104, 4), count=600, conditions="none", batch_size=100, precision="float32")
    assert READ.count(100) == 2 * 6
    assert (diff.verdict, diff.summary["overall"], len(diff.cells)) == ("worse", None, 0)
    assert diff.regressions["class"].fillna("").tolist() == ["", "0"]
    assert [check.name for check in diff.checks() if check.outcome == "failed"] == ["clean", "0"]
    for ending in ("html", "csv", "xml"):
        diff.export(tmp_path / f"diff.{ending}")
    assert "Broken on the clean images" in said(open_page("compare", view="models", run=diff.id).subheader)
    assert diff.figure().data
    unlabelled = fuzzlens.diff(ByPixel(0), ByPixel(1), coded(np.arange(90) % 4, np.arange(90) % 3), conditions=[])
    assert unlabelled.sentences[0] == "The two models disagree."

    flags = ("--model", "lenet1", "--new-model", "lenet5", "--condition", "none")
    printed = cli_json("diff", *flags, "--fail-if-worse")
    assert (printed["verdict"], printed["images"]) == ("no clear difference", 10_000)
    assert fuzzlens.open_diff(printed["run"]).settings.command().count("--condition none") == 1
    with pytest.raises(SettingsError, match="either it or the others"):
        fuzzlens.diff("lenet1", "lenet5", conditions=["none", "fog"])


def test_a_stopped_diff_says_so_far_everywhere(tmp_path):
    whole = tougher_but(())
    store = create_run(fuzzlens.diff("lenet1", "lenet4", images=9, **QUICK).settings)
    job = worker.build(store.settings, silent)
    job.commit(store, RunState.RUNNING, "")
    while not job.steps_done:
        job.step()
    job.commit(store, RunState.STOPPED, "")
    stopped = fuzzlens.open_diff(store.id)
    stopped.export(tmp_path / "diff.html")
    assert stopped.summary["sentences"][0].startswith("So far, ")
    assert "So far, " in (tmp_path / "diff.html").read_text()
    assert not whole.sentences[0].startswith("So far")


def test_a_condition_with_no_severity_is_one_cell(mnist, forget_components):
    def upside_down(image):
        return image[::-1].copy()

    options = {"conditions": [upside_down, "fog"], "device": "cpu"}
    card = fuzzlens.scorecard("lenet5", mnist.images[:60], mnist.labels[:60], **options)
    assert card.cells.condition.tolist() == ["upside_down", *["fog"] * 5]
    assert "severity 1 under upside" not in " ".join(card.sentences)
    (row,) = [row for row in card.view().blocks[0].cells if row[0].text.lower().startswith("upside")]
    assert [bool(cell.text) for cell in row[1:]] == [False] * 5 + [True]
    assert card.figure().data
    assert "at severity" not in said(open_page("scorecard", run=card.id).subheader)

    diff = fuzzlens.diff("lenet5", "lenet1", mnist.images[:60], mnist.labels[:60], **options)
    assert diff.conditions.inputs.tolist() == [60, 300]
    assert (len(diff.cells), diff.summary["overall"]["inputs"]) == (6, 360)


def test_the_page_counts_the_pictures_that_it_shows_and_the_report_has_its_traffic(mnist, tmp_path):
    np.savez(tmp_path / "d.npz", images=mnist.images[:100], labels=mnist.labels[:100])
    card = fuzzlens.scorecard("lenet5", tmp_path / "d.npz", conditions="low_contrast", device="cpu")
    page = open_page("scorecard", run=card.id, cell="low_contrast:5")
    assert f"It breaks {card.cells.broken.iloc[-1]} images.** Here are 8 of them." in said(page.markdown)
    card.store.set_traffic(["low_contrast=10%"])
    card.export(tmp_path / "report.html")
    assert "--traffic low_contrast=10%" in (tmp_path / "report.html").read_text()
