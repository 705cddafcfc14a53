"""The health check's accuracy, and the mistakes that it names."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, recall_score
from torch import nn
from typer.testing import CliRunner

import fuzzlens
from benchmarks.health import cifar_subject, digit_subject, faults_named, is_found, make_case
from fuzzlens.cli import app
from fuzzlens.health.label_order import confirmed_moves, reordered
from fuzzlens.models import load_network
from fuzzlens.stats import accuracy
from tests.helpers import digit_folders, pixels

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@pytest.fixture(scope="module")
def subjects():
    return [digit_subject(40), digit_subject(90), cifar_subject("cifar10-cnn"), cifar_subject("cifar10-cnn", 0.15)]


@pytest.mark.slow
def test_rightly_fed_models_are_not_blamed(subjects):
    checks = [make_case(subjects[seed % 4], seed, images=(64, 150, 300)[seed % 3]).check() for seed in range(24)]
    assert min(health.accuracy for health in checks) < 0.65
    assert max(health.accuracy for health in checks) > 0.85
    assert [health.checks[0].detail for health in checks if faults_named(health)] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subject", "faults"),
    [
        (2, ["channels"]),
        (2, ["normalise"]),
        (1, ["size"]),
        (2, ["order"]),
        (2, ["channels", "normalise"]),
        (2, ["channels", "order"]),
        (1, ["normalise", "size"]),
        (1, ["normalise", "order"]),
    ],
)
def test_planted_mistakes_are_named_alone_and_together_and_the_advice_works(subjects, subject, faults):
    assert is_found(subjects[subject], 1, faults, images=400)


class LuckyOnTheFirst(nn.Module):
    """Reads its class from a pixel. Those marked in red it gets wrong, and with BGR those marked in blue."""

    def forward(self, x):
        is_one = (x[:, 1, 0, 0] > 0.5) ^ (x[:, 0, 0, 0] > 0.5)
        return torch.stack([~is_one, is_one], 1) * 5.0


def test_what_helps_only_the_images_that_suggested_it_is_not_named():
    labels = np.arange(600) % 2
    order = accuracy.clean_sample(labels, 600).rows
    images = np.zeros((600, 1, 1, 3), np.uint8)
    images[:, 0, 0, 1] = 255 * labels
    images[order[:96:2], 0, 0, 0] = 255
    images[order[96::8], 0, 0, 0] = 255
    images[order[100::8], 0, 0, 2] = 255
    assert fuzzlens.check(LuckyOnTheFirst(), images, labels).fix == {}
    images[..., 2] = 0
    assert fuzzlens.check(LuckyOnTheFirst(), images, labels).fix == {"channels": "bgr"}


class Threshold(nn.Module):
    def forward(self, x):
        return torch.stack([0.6 - x.mean((1, 2, 3)), x.mean((1, 2, 3)) - 0.6], 1) * 20


def test_a_feeding_that_gives_only_the_common_class_is_no_cure():
    labels = (np.arange(1000) % 20 == 0).astype(int)
    levels = np.random.default_rng(0).normal(np.where(labels, 170, 140), 14).clip(0, 200)
    health = fuzzlens.check(Threshold(), levels.astype(np.uint8).reshape(-1, 1, 1, 1), labels)
    assert health.accuracy < 0.87  # where ±1 pixels would get 95%, by finding no rare image
    assert not faults_named(health)
    common = levels[labels == 0].astype(np.uint8).reshape(-1, 1, 1, 1)
    assert not faults_named(fuzzlens.check(Threshold(), common, labels[labels == 0]))


def test_a_swap_is_found_beside_a_folder_that_is_left_out(tmp_path, mnist):
    names = {3: "5", 5: "3", 8: "junk"}
    folder = digit_folders(tmp_path / "d", mnist, 200, lambda label: names.get(label, str(label)))
    digit_folders(tmp_path / "d", mnist.subset(np.flatnonzero(mnist.labels == 1)), 40, lambda label: "junk")
    health = fuzzlens.check("lenet5", folder, mapping=["junk=skip"], referee="none")
    assert health.corrections == {"mapping": ("3=5", "5=3")}


def test_typed_names_are_reordered_and_numbered_labels_are_mapped(tmp_path, mnist):
    typed = ",".join(WORDS[1:] + WORDS[:1])
    folder = digit_folders(tmp_path / "d", mnist, 120, WORDS.__getitem__)
    result = CliRunner().invoke(app, ["check", "--model", "lenet5", "--data", folder, "--classes", typed])
    assert f"add: --classes {','.join(WORDS)}\n" in result.stdout
    health = fuzzlens.check("lenet5", mnist.images[:120], (mnist.labels[:120] + 1) % 10, classes=WORDS)
    assert list(health.corrections) == ["mapping"]


@given(st.permutations(range(8)), st.integers(3, 8))
def test_any_order_of_any_labels_is_undone(order, labels):
    truth = np.repeat(np.arange(labels), 40)
    moves = confirmed_moves(truth, np.array(order)[truth], classes=8)
    assert all(order[label] == target for label, target in moves.items())
    if labels == 8:
        assert moves == {label: target for label, target in enumerate(order) if label != target}
    names = reordered(list("abcdefgh"), moves)
    assert sorted(names) == list("abcdefgh")
    assert all(names[target] == "abcdefgh"[label] for label, target in moves.items())


@pytest.mark.parametrize("each", [4, 10, 40])
def test_chance_does_not_reorder_the_labels_of_a_weak_model_and_a_swap_shows_in_few_images(each):
    rng = np.random.default_rng(each)
    truth = np.repeat(np.arange(10), each)
    confused = [np.where(rng.random(len(truth)) < 0.6, truth, truth ^ 1) for _ in range(200)]
    assert sum(bool(confirmed_moves(truth, answers, classes=10)) for answers in confused) <= 2
    swapped = np.where(truth < 2, truth ^ 1, truth)
    assert confirmed_moves(truth, swapped, classes=10) == ({0: 1, 1: 0} if each > 4 else {})


def test_the_figures_are_of_all_the_images_as_scikit_learn_has_them(mnist):
    rows = np.flatnonzero((mnist.labels < 5) | (np.arange(len(mnist)) % 7 == 0))[:1500]
    images, labels = mnist.images[rows] // 8, mnist.labels[rows]
    answers = load_network("lenet1").module(pixels(images)).argmax(1).numpy()
    health = fuzzlens.check("lenet1", images, labels, referee="none")
    assert (health.sampled, health.accuracy) == (1500, pytest.approx(np.mean(answers == labels)))
    assert health.balanced_accuracy == pytest.approx(balanced_accuracy_score(labels, answers))
    assert [row["accuracy"] for row in health.classes] == pytest.approx(recall_score(labels, answers, average=None))
    assert [group.share for group in health.groups[:2]] == [row["accuracy"] for row in health.classes[:2]]


@pytest.mark.parametrize(("defects", "found"), [(12, 0), (12, 3), (3, 0)])
def test_a_model_that_misses_a_rare_class_is_not_ok(defects, found):
    labels = (np.arange(300) < defects).astype(int)
    images = np.where(np.arange(300) < found, 255, 0).astype(np.uint8).reshape(-1, 1, 1, 1)
    health = fuzzlens.check(Threshold(), images, labels, classes="good,defect")
    assert health.checks[0].status == "warning"
    assert f"misses defect ({found} of {defects} right)" in health.checks[0].detail
    assert health.balanced_accuracy == pytest.approx((1 + found / defects) / 2)


def test_a_very_large_set_is_sampled_evenly_and_no_class_is_left_short(monkeypatch):
    monkeypatch.setattr(accuracy, "MOST_IMAGES", 400)
    labels = (np.arange(5000) >= 4950).astype(int)
    health = fuzzlens.check(Threshold(), np.zeros((5000, 1, 1, 1), np.uint8), labels)
    assert (health.sampled, health.classes[1]["images"]) == (400, 50)
    assert health.accuracy == pytest.approx(0.99, abs=0.01)
    assert "On 400 of the 5,000 images" in health.checks[0].detail
