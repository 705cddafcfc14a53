from functools import partial

import numpy as np
import pytest
import scipy.linalg
import torch

from fuzzlens.gan import quality
from fuzzlens.models.pixels import to_device
from fuzzlens.training.explorer import GeneratorExplorer
from tests.helpers import CPU


@pytest.fixture(scope="module")
def explorer():
    return GeneratorExplorer("mnist-lenet1")


def test_the_inception_score_follows_its_formula():
    assert quality.inception_score(100 * torch.eye(7)) == pytest.approx(7)
    assert quality.inception_score(torch.ones(5, 7)) == pytest.approx(1)
    probabilities = torch.randn(20, 4).double().softmax(1)
    kl_divergences = (probabilities * (probabilities / probabilities.mean(0)).log()).sum(1)
    assert quality.inception_score(probabilities.log()) == pytest.approx(kl_divergences.mean().exp().item())


def test_the_frechet_distance_matches_scipy():
    a = torch.randn(200, 6).double()
    b = (torch.randn(150, 6) @ torch.randn(6, 6) + 1).double()
    root = scipy.linalg.sqrtm((a.T.cov() @ b.T.cov()).numpy()).real
    expected = (a.mean(0) - b.mean(0)).square().sum() + (a.T.cov() + b.T.cov()).trace() - 2 * root.trace()
    assert quality.frechet_distance(a, b) == pytest.approx(expected.item())


def test_collapse_and_an_ignored_label_are_told_apart_from_real_images(mnist, mnist_train, lenet5):
    def diagnosis(images, labels):
        scores = quality.vitals(to_device(images, CPU), labels, lenet5, lenet5, mnist_train)
        return " ".join(quality.diagnose(scores, steered=True))

    images = mnist.images[:300]
    labels = mnist.labels[:300]
    assert diagnosis(images, labels) == ""

    ten_rows_repeated = np.arange(300) % 10
    collapsed = diagnosis(images[ten_rows_repeated], labels[ten_rows_repeated])
    assert "collapsed" in collapsed
    assert "ignores its label" not in collapsed

    mislabelled = diagnosis(images, np.roll(labels, 1))
    assert "collapsed" not in mislabelled
    assert "ignores its label" in mislabelled


@pytest.mark.slow
def test_the_bundled_generator_is_healthy_and_raises_its_target_neuron(explorer, monkeypatch):
    monkeypatch.setattr(quality, "assess", partial(quality.assess, count=500))
    result = explorer.assess()
    assert explorer.warnings == []
    assert result.notes == []
    assert result.judge == "mnist-referee"
    aimed_output, natural_output = result.neuron_output
    assert aimed_output > 1.5 * natural_output
    generated_distance, real_distance = result.frechet_distance
    assert generated_distance > real_distance
    generated_curve, real_curve = result.coverage
    assert generated_curve[-1] == 1
    assert real_curve[-1] < 1


def test_the_slide_between_two_noises_starts_and_ends_at_their_images(explorer):
    ends = explorer.generated(label=3, neuron=10, seed=0, count=2).images
    path = explorer.between(label=3, neuron=10, seed=0, stops=5).images
    assert np.abs(path[[0, -1]].astype(int) - ends).max() <= 1
    assert len(np.unique(path, axis=0)) == 5


def test_the_naked_eye_test_labels_its_images_truly(explorer, mnist_train):
    images, is_generated = explorer.lineup(seed=0, count=10)
    real = {image.tobytes() for image in mnist_train.images}
    assert [image.tobytes() not in real for image in images] == is_generated.tolist()
    assert is_generated.sum() == 5


def test_the_playground_opens_on_a_neuron_that_aiming_switches_on(explorer):
    neuron = explorer.most_raised(label=3)
    generated = explorer.generated(label=3, neuron=neuron, seed=1, count=100)
    real = explorer.real(label=3, neuron=neuron, count=100)
    assert (generated.outputs > 0.6).mean() > (real.outputs > 0.6).mean() + 0.5
