"""Repairs that train on fresh draws of what broke a model."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torchvision.models import resnet18

import fuzzlens
from fuzzlens.errors import FuzzLensError
from fuzzlens.models import load_network
from fuzzlens.repair import held_out
from fuzzlens.repair.job import RepairJob
from fuzzlens.repair.layers import TrainedLayers
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.repair.sources import choose_settings
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run
from tests.gan.helpers import save_rows, work_until_paused
from tests.helpers import classifier, cli, cli_json, fuzz, noise_images

BRIEF = {"steps": 3, "images": 8, "device": "cpu"}


@pytest.fixture
def files(tmp_path, mnist, mnist_train):
    """The training data and the test data."""
    training = save_rows(tmp_path / "train.npz", mnist_train, slice(1000))
    return training, save_rows(tmp_path / "test.npz", mnist, slice(400))


def scorecard(data, model="lenet1", labels=None):
    return fuzzlens.scorecard(model, data, labels, conditions=["fog", "pixelate"], images=60, device="cpu")


@pytest.mark.slow
def test_a_repair_wins_back_what_a_condition_took_and_its_controls_do_not(files):
    training, test = files
    card = scorecard(test)
    digest_before = load_network("lenet1").digest
    repair = fuzzlens.repair(card, training, worst=1, severity=5, steps=80, images=100, device="cpu")

    assert [cause["name"] for cause in repair.report["causes"]] == ["fog"]
    under_fog = repair.accuracy.loc["fog"]
    assert under_fog.repaired > max(under_fog.original, under_fog.control, under_fog.augmix) + 0.1
    assert repair.sentences[0].startswith("The repair helped, and it beats both controls.")
    assert repair.report["steps"]["control"] == repair.report["steps"]["augmix"] == 100  # two draws cost a quarter more
    assert load_network("lenet1").digest == digest_before

    # A diff that knows nothing of the repair agrees with its report.
    diff = fuzzlens.diff("lenet1", data=test, new_weights=repair.weights, conditions=["fog"], device="cpu")
    assert diff.clean["new"] == pytest.approx(repair.accuracy.loc["clean"].repaired)
    assert diff.clean["broken"] == len(repair.broken)
    assert diff.cells.set_index("severity").new[5] == pytest.approx(under_fog.repaired, abs=0.12)

    names = {}
    exec(repair.code, names)
    assert names["remedy"].settings == repair.remedy.settings


def test_a_repair_too_short_to_help_says_so_in_the_terminal(files):
    training, test = files
    result = cli_json("repair", scorecard(test).id, "--data", training, "--steps", 1, "--images", 8)
    assert result["report"]["method"] == "weakness"
    assert "The repair made no clear difference" in cli("resume", result["run"]).stdout


def test_a_repair_paused_in_a_training_and_in_a_judging_ends_the_same(files, monkeypatch):
    monkeypatch.setattr(RepairJob, "commit_seconds", 0)
    training, test = files
    settings = choose_settings({"runs": [scorecard(test).id], "data": training, **BRIEF})
    paused = create_run(settings)
    stages = []
    for step in (26, 60, 80):
        work_until_paused(paused, step)
        stages.append(paused.last_point()["stage"].split()[0])
        control.requeue(paused)
    worker.work(paused)
    undisturbed = create_run(settings)
    worker.work(undisturbed)
    assert stages == ["Training", "Judging", "Training"]
    assert paused.meta("report") == undisturbed.meta("report")
    torch.testing.assert_close(load_file(paused.product), load_file(undisturbed.product), atol=0, rtol=0)


def test_a_surveys_unchecked_findings_are_used_only_when_asked(files):
    training, test = files
    run = fuzz("lenet1", test, strategy="survey", mutators=["fog", "rotate"], referee="none", inputs=1500)
    with pytest.raises(FuzzLensError, match="--unchecked"):
        fuzzlens.repair(run, training, **BRIEF)
    repair = fuzzlens.repair(run, training, unchecked=True, **BRIEF)
    assert {cause["name"] for cause in repair.report["causes"]} == {"fog", "rotate"}
    assert any("referee" in warning for warning in repair.warnings)


def test_objects_are_repaired_in_the_chosen_layers_alone_and_a_missing_class_is_named(mnist, mnist_train):
    module = load_network("lenet1").module
    before = {name: value.clone() for name, value in module.state_dict().items()}
    test = {"test_data": mnist.images[:100], "test_labels": mnist.labels[:100]}
    card = scorecard(test["test_data"], module, test["test_labels"])
    rows = np.flatnonzero(mnist_train.labels[:300] != 7)
    arrays = (mnist_train.images[rows], mnist_train.labels[rows])
    repair = fuzzlens.repair(card, *arrays, model=module, **test, train_layers="conv1", **BRIEF)

    changed = {name for name, value in repair.state_dict().items() if not torch.equal(value, before[name])}
    assert changed == {"conv1.weight", "conv1.bias"}
    torch.testing.assert_close(module.state_dict(), before, atol=0, rtol=0)
    assert any("no image of 1 class (7)" in warning for warning in repair.warnings)


def test_an_image_that_is_also_trained_on_is_not_held_out(mnist):
    trained_on = held_out.training_fingerprints(mnist.subset(np.arange(5, 15)), lambda *_: None)
    rows, copies = held_out.without_copies(trained_on, mnist, np.arange(20), 100, lambda *_: None)
    assert rows.tolist() == [0, 1, 2, 3, 4, 15, 16, 17, 18, 19]
    assert copies == 10


def test_a_backbone_with_little_data_is_trained_on_findings_only_in_its_norms():
    images = noise_images(2, (32, 32, 3))
    model = classifier(resnet18(num_classes=3), images)
    sample = torch.zeros(2, 3, 32, 32, dtype=torch.uint8)

    def layers(**values):
        return TrainedLayers.choose(
            model, sample, RepairSettings.build({"runs": "any", **values}).train_layers, 200
        ).names

    assert {type(model.network.module.get_submodule(name)) for name in layers()} == {torch.nn.BatchNorm2d}
    assert layers(train_layers="last") == ["fc"]
    assert {name.split(".")[0] for name in layers(train_layers="layer4,fc")} == {"layer4", "fc"}
    with pytest.raises(FuzzLensError, match="No layer with weights matches 'head'"):
        layers(train_layers="head")
