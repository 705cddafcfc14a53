"""Scorecards of real models."""

import copy

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch import nn

import fuzzlens
from fuzzlens.campaign.selection import Selection
from fuzzlens.errors import FuzzLensError
from fuzzlens.models.pixels import to_device
from fuzzlens.records import RunState
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run, list_runs, open_store
from fuzzlens.scorecards.follow_up import campaign_for
from fuzzlens.scorecards.results import ScorecardResults
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.sweep import job as sweep
from tests.helpers import CPU, digit_folders, pixels, wait_for
from tests.runs.helpers import exit_code, finished, held_worker
from tests.scorecards.helpers import scorecard, stored_answers

SMALL = ScorecardSettings(images=120, conditions=("gaussian_noise", "rotate"), device="cpu", batch_size=50)


def test_every_image_counts_whether_or_not_it_is_read_rightly_when_clean(mnist, lenet5):
    images = mnist.images[:200]
    labels = mnist.labels[:200].copy()
    labels[:50] = (labels[:50] + 1) % 10
    card = scorecard("lenet5", images, labels, images=None)
    assert card.images == 200
    assert card.clean == (lenet5.predict(to_device(images, CPU)).numpy() == labels).mean()
    assert set(card.cells.images) == {200}


def test_a_cell_agrees_with_the_same_change_made_by_numpy(mnist, lenet5):
    images = mnist.images[:300]
    card = scorecard("lenet5", images, mnist.labels[:300], images=None, conditions="low_contrast")
    harshest = card.cells.iloc[-1]
    factor = int(harshest.strength.removesuffix("% contrast")) / 100
    means = images.mean(axis=(1, 2), keepdims=True)
    faded = np.round((images - means) * factor + means).astype(np.uint8)
    accuracy = (lenet5.predict(to_device(faded, CPU)).numpy() == mnist.labels[:300]).mean()
    assert accuracy < 0.8
    assert harshest.accuracy == pytest.approx(accuracy, abs=0.02)


def test_the_pictures_are_what_the_model_was_given(lenet5, mnist):
    card = scorecard(conditions=["snow", "glass_blur", "translate"])
    for condition in card.settings.conditions:
        examples = card.failures(condition, 5)
        assert len(examples) == 8
        for example in examples:
            (changed,) = example.changed
            answers = lenet5.predict(to_device(np.stack([example.clean.image, changed.image]), CPU)).tolist()
            assert np.array_equal(example.clean.image, mnist.images[example.row])
            assert answers == [example.label, changed.prediction]
            assert changed.prediction != example.label


def test_a_cell_does_not_depend_on_the_batch_or_on_the_other_conditions():
    alone = scorecard(conditions="shot_noise", batch_size=7).cells
    together = scorecard(conditions=["fog", "shot_noise"]).cells
    assert alone.accuracy.tolist() == together.accuracy.tolist()[5:]


def test_the_first_images_are_a_fair_sample_of_data_that_is_sorted_by_class(mnist):
    order = np.argsort(mnist.labels[:2000])
    card = scorecard("lenet5", mnist.images[order], mnist.labels[order])
    assert len(set(stored_answers(open_store(card.id)).labels[:50])) == 10


def trained_with(change, mnist_train):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 8, 5, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU(), nn.Flatten())
    model.append(nn.Linear(400, 10))
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for start in range(0, 12_800, 64):
        inputs = torch.as_tensor(change(pixels(mnist_train.images[start : start + 64]).numpy())).float()
        labels = torch.as_tensor(mnist_train.labels[start : start + 64]).long()
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimiser.step()
    return model


@pytest.mark.slow
def test_of_two_models_each_is_worst_under_the_condition_that_the_other_was_trained_with(mnist, mnist_train):
    rng = np.random.default_rng(0)

    def add_noise(batch):
        return np.clip(batch + rng.normal(0, rng.uniform(0, 0.8), batch.shape), 0, 1)

    def blur(batch):
        return ndimage.gaussian_filter(batch, rng.uniform(0, 3), axes=(2, 3))

    for change, weakness in ((add_noise, "defocus blur"), (blur, "Gaussian noise")):
        model = trained_with(change, mnist_train)
        card = scorecard(model, mnist.images, mnist.labels, images=3000, conditions=["gaussian_noise", "defocus_blur"])
        assert f"falls most under {weakness} (" in card.sentences[0]


def test_without_labels_it_reports_how_often_the_answer_changes_and_says_so(mnist):
    card = scorecard("lenet5", mnist.images[:100])
    assert card.summary["measure"] == "agreement"
    assert card.clean == 1
    assert card.sentences[0].startswith("The model's answer changes most under translation")
    assert "gives no accuracy" in card.warnings[0]


class RowSums(nn.Module):
    """A model with no weights and so no neurons. It gives NaN for a bright image."""

    def forward(self, images):
        scores = images.sum(dim=3).flatten(1)[:, 9:19]
        is_bright = images.mean(dim=(1, 2, 3)) > 0.6
        return torch.where(is_bright[:, None], torch.nan, scores)


def test_it_needs_no_neurons_and_counts_nan_as_wrong(mnist):
    card = scorecard(RowSums(), mnist.images[:50], conditions="glare")
    assert card.cells.accuracy.iloc[0] > 0.8
    assert card.cells.accuracy.iloc[-1] == 0
    assert "NaN or infinity" in card.warnings[-1]
    assert set(card.classes("glare", 5).mistaken_for) == {"NaN"}


def test_only_a_bounded_number_of_images_is_kept(monkeypatch):
    monkeypatch.setattr(sweep, "KEPT_BYTES", 10 * 28 * 28)
    card = scorecard(images=600, conditions="translate")
    assert len(open_store(card.id).kept_rows()) <= 10 + 5 * sweep.KEPT_FOR_EACH_CELL
    assert len(card.failures("translate", 3)) == sweep.KEPT_FOR_EACH_CELL


@pytest.mark.slow
def test_it_fills_in_coarse_first_and_ends_the_same_after_a_kill_and_a_pause():
    store = create_run(SMALL)
    with held_worker(store, last_step=4):
        wait_for(lambda: store.last_step() == 4)
    assert control.status(store).state == RunState.INTERRUPTED
    rough = ScorecardResults.require(store).cells

    control.requeue(store)
    with held_worker(store, last_step=46) as process:
        wait_for(lambda: store.last_step() == 46)
        control.pause(store)
        assert exit_code(process) == 0
    assert control.status(store).state == RunState.PAUSED

    assert fuzzlens.open_scorecard(store.id).resume().state == RunState.FINISHED
    undisturbed = finished(SMALL)
    assert np.array_equal(stored_answers(store).predictions, stored_answers(undisturbed).predictions)
    assert store.kept_rows() == undisturbed.kept_rows()
    for early, late in zip(rough, ScorecardResults.require(store).cells, strict=True):
        assert late.accuracy.high - late.accuracy.low < (early.accuracy.high - early.accuracy.low) / 2


@pytest.mark.slow
def test_it_does_not_resume_on_other_images(tmp_path, mnist):
    folder = digit_folders(tmp_path / "digits", mnist)
    store = create_run(ScorecardSettings(data=folder, conditions=("fog",), device="cpu"))
    with held_worker(store, last_step=4):
        wait_for(lambda: store.last_step() == 4)
    digit_folders(tmp_path / "digits", mnist, count=61)
    with pytest.raises(FuzzLensError, match="changed"):
        fuzzlens.open_scorecard(store.id).resume()


@pytest.mark.parametrize("condition", ["defocus_blur", "translate"])
def test_a_campaign_from_a_cell_finds_failures_of_that_condition_alone(condition):
    results = ScorecardResults.require(open_store(scorecard(conditions=condition).id))
    settings = campaign_for(results, results.cell(condition, 4))
    store = create_run(type(settings).build(settings.plain() | {"budget": {"inputs": 1500}, "seeds": 100}))
    worker.work(store)
    findings = list(store.findings.select(Selection()))
    assert len(findings) > 5
    assert {mutation.mutator for finding in findings for mutation in finding.lineage} == {condition}


def test_a_callers_module_is_left_as_it_was(mnist):
    model = nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(784, 10))
    before = copy.deepcopy(model.state_dict())
    card = scorecard(model, mnist.images, mnist.labels, images=300)
    assert model.training
    assert torch.equal(model[2].weight, before["2.weight"])
    assert "little better than guessing" in " ".join(card.warnings)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"conditions": "fgo"}, "fog"),
        ({"conditions": "pgd"}, "condition"),
        ({"conditions": []}, "No condition is chosen"),
        ({"images": 0}, "images"),
        ({"only_layers": "conv1"}, "would do nothing"),
        ({"traffic": "snow=5%"}, "only those measured"),
        ({"data": "cifar10:test"}, "would mean nothing"),
    ],
)
def test_impossible_settings_leave_no_run(values, message):
    with pytest.raises(FuzzLensError, match=message):
        scorecard(**values)
    assert list_runs() == []
