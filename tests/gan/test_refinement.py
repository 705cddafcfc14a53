"""Generated handwriting that fools a model with no pose, and generators of photographs."""

import shutil

import numpy as np
import pytest
import scipy.ndimage
import torch

from benchmarks.auditor import audit
from benchmarks.fuzzgan import is_in_pieces
from fuzzlens import open_run
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.data import load_data
from fuzzlens.errors import RunError, SettingsError
from fuzzlens.gan.drawing import Drawing
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.gan.likeness import loose_ink
from fuzzlens.generators.explorer import GeneratorExplorer
from fuzzlens.generators.store import locate_generator
from fuzzlens.models import Classifier, load_network
from fuzzlens.runs.catalogue import create_run, open_store
from tests.gan.helpers import work_until_paused
from tests.helpers import CPU, fuzz
from tests.runs.helpers import migrated_settings


def account_of(run):
    return " ".join(fact.text for fact in open_store(run.id).tested())


def test_the_preset_finds_centred_handwriting_that_keeps_its_label_and_counts_its_passes():
    run = fuzz("lenet1", preset="mnist-fuzzgan", inputs=64, criteria=[])
    assert run.summary["passes"] == 64 * (3 * 20 + 2)
    assert run.summary["failures"] >= 0.7 * 64
    centres = np.array([scipy.ndimage.center_of_mass(image[..., 0]) for image in run.images])
    assert (np.linalg.norm(centres - 14, axis=1) <= 1).mean() >= 0.9  # MNIST's digits are centred on pixel 14
    assert (audit(run.images) == run.findings.label).mean() >= 0.9


def test_digits_drawn_in_one_pass_fool_the_model_with_no_stray_ink():
    run = fuzz("lenet1", preset="mnist-fuzzgan", strategy="fuzzgan:refine=0", inputs=400, batch_size=100, criteria=[])
    assert run.summary["failures"] >= 0.5 * 400
    assert (audit(run.images) == run.findings.label).mean() >= 0.9
    assert np.mean([is_in_pieces(image) for image in run.images]) <= 0.04


def test_loose_ink_is_a_dot_beside_the_figure_and_not_the_figure_itself():
    figures = torch.zeros(3, 1, 20, 20)
    figures[:, :, 4:16, 8:11] = 1
    figures[1:, :, 5, 15] = 0.9
    figures[2, :, 5, 11:15] = 0.6  # a fainter stroke joins the dot on
    assert loose_ink(figures).tolist() == pytest.approx([0, 0.9, 0.3])


@pytest.mark.parametrize(("generator", "strategy"), [(None, "fuzzgan"), ("mnist-lenet1", "fuzzgan:refine=20")])
def test_a_first_stage_serves_another_model_at_once(generator, strategy):
    run = fuzz("lenet5", strategy=strategy, generator=generator, inputs=16, criteria=[])
    assert run.summary["confirmed"] >= 6
    assert run.summary["warnings"] == []
    assert "Its first stage draws" in account_of(run)
    assert run.settings.generator == (generator or "mnist-handwriting")


def test_a_budget_of_passes_is_never_overspent():
    run = fuzz("lenet1", strategy="fuzzgan:refine=2", passes=45, criteria=[])
    assert (run.summary["inputs"], run.summary["passes"]) == (5, 40)


def test_stored_settings_of_format_1_keep_their_meaning():
    campaign = migrated_settings("campaign", {"model": "lenet1", "strategy": {"name": "fuzzgan", "aim": "uncovered"}})
    assert campaign.generator_source == "mnist-lenet1"
    training = migrated_settings("generator", {"model": "vgg11-slim", "data": "cifar10:train"})
    assert (training.architecture, training.pose) == ("small", True)
    assert GeneratorFile.load(locate_generator("mnist-lenet1"), CPU).metadata.refinement_steps() == 0
    retired = migrated_settings("campaign", {"model": "vgg11-slim", "strategy": {"name": "fuzzgan"}})
    with pytest.raises(SettingsError, match="cifar10-vgg11 was retired, because it drew blurs"):
        locate_generator(retired.generator_source)


def test_a_run_says_why_it_cannot_resume_once_its_bundled_generator_is_replaced(monkeypatch, tmp_path):
    monkeypatch.setattr(Campaign, "commit_seconds", 0)
    store = create_run(CampaignSettings.build({"model": "lenet1", "strategy": "fuzzgan:refine=0", "referee": "none"}))
    work_until_paused(store, 1)
    (tmp_path / "generators").mkdir()
    shutil.copy(locate_generator("mnist-lenet1"), tmp_path / "generators/mnist-handwriting.safetensors")
    monkeypatch.setattr("fuzzlens.generators.store.ASSETS", tmp_path)
    with pytest.raises(RunError, match="an earlier version of the bundled generator mnist-handwriting"):
        open_run(store.id).resume()
    assert len(open_run(store.id).images) > 0


def test_a_refined_image_does_not_depend_on_the_rest_of_its_batch(mnist):
    file = GeneratorFile.load(locate_generator("mnist-handwriting"), CPU)
    drawing = Drawing(file, Classifier(load_network("lenet1"), mnist.images, CPU, "fuzzgan"), steps=2)
    noise = torch.randn(6, 24)
    labels = torch.arange(6)
    neurons = np.array([51, 0, 20, 3, 40, 9])
    first, _, last = drawing.path(noise, labels, neurons)
    styled, render = file.steered.aim(noise, labels, neurons)
    torch.testing.assert_close(render(styled), file.steered(noise, labels, neurons), atol=1e-4, rtol=0)
    assert not torch.equal(first, last)
    torch.testing.assert_close(drawing.draw(noise[2:3], labels[2:3], neurons[2:3]), last[2:3], atol=1, rtol=0)


def test_the_playground_has_a_digit_that_turns_from_right_to_wrong():
    path = GeneratorExplorer("mnist-handwriting").refined(label=3, neuron=10, seed=0, count=8)
    assert len(path) == 21
    assert ((path[0].predictions == 3) & (path[-1].predictions != 3)).any()


def test_the_colour_preset_draws_varied_pictures_whose_class_the_referee_names():
    explorer = GeneratorExplorer("cifar10-photos")
    referee = Classifier(load_network("cifar10-referee"), load_data("cifar10:test").images, CPU, None)
    named = []
    for label in range(10):
        images = torch.from_numpy(explorer.generated(label, neuron=0, seed=label, count=12).images)
        named.append((referee.predict(images.permute(0, 3, 1, 2)) == label).sum())
        assert images.float().std(0).mean() > 15
    assert min(named) >= 6
    assert sum(named) >= 0.7 * 120
    assert fuzz("vgg11-slim", "cifar10:test", preset="cifar10-fuzzgan", inputs=8, criteria=[]).summary["failures"] >= 4
