import numpy as np
import pytest
import scipy.linalg
import torch

from fuzzlens.gan import quality
from fuzzlens.models.pixels import to_device
from fuzzlens.training.explorer import GeneratorExplorer
from tests.helpers import CPU


@pytest.fixture(scope="module")
def studio():
    return GeneratorExplorer("mnist-lenet1")


def test_the_inception_score_follows_its_formula():
    assert quality.inception_score(100 * torch.eye(7)) == pytest.approx(7)
    assert quality.inception_score(torch.ones(5, 7)) == pytest.approx(1)
    p = torch.randn(20, 4).double().softmax(1)
    assert quality.inception_score(p.log()) == pytest.approx((p * (p / p.mean(0)).log()).sum(1).mean().exp().item())


def test_the_frechet_distance_matches_scipy():
    a, b = torch.randn(200, 6).double(), (torch.randn(150, 6) @ torch.randn(6, 6) + 1).double()
    root = scipy.linalg.sqrtm((a.T.cov() @ b.T.cov()).numpy()).real
    expected = (a.mean(0) - b.mean(0)).square().sum() + (a.T.cov() + b.T.cov()).trace() - 2 * root.trace()
    assert quality.frechet_distance(a, b) == pytest.approx(expected.item())


def test_collapse_and_an_ignored_label_are_told_apart_from_real_images(mnist, mnist_train, lenet5):
    def notes(rows, labels):
        vitals = quality.vitals(to_device(mnist.images[rows], CPU), labels, lenet5, lenet5, mnist_train)
        return " ".join(quality.diagnose(vitals, steered=True))

    join_truncated, labels = np.arange(600), mnist.labels[:600]
    assert notes(join_truncated, labels) == ""
    collapsed, shuffled = (
        notes(join_truncated % 10, labels[join_truncated % 10]),
        notes(join_truncated, np.roll(labels, 1)),
    )
    assert ("collapsed" in collapsed, "ignores its label" in collapsed) == (True, False)
    assert ("collapsed" in shuffled, "ignores its label" in shuffled) == (False, True)


def test_the_bundled_generator_is_healthy_and_raises_its_target_neuron(studio):
    result = studio.assess()
    assert (studio.warnings, result.notes, result.judge) == ([], [], "mnist-referee")
    assert result.neuron_output[0] > 1.5 * result.neuron_output[1]
    assert result.frechet_distance[0] > result.frechet_distance[1]
    generated, real = result.coverage
    assert generated[-1] == 1 > real[-1]


def test_the_slide_between_two_noises_starts_and_ends_at_their_images(studio):
    ends, path = studio.generated(3, 10, 0, 2).images, studio.between(3, 10, 0, 5).images
    assert np.abs(path[[0, -1]].astype(int) - ends).max() <= 1
    assert len(np.unique(path, axis=0)) == 5


def test_the_naked_eye_test_labels_its_images_truly(studio, mnist_train):
    images, generated = studio.lineup(0, 10)
    real = {image.tobytes() for image in mnist_train.images}
    assert [image.tobytes() not in real for image in images] == generated.tolist()
    assert generated.sum() == 5


def test_the_playground_opens_on_a_neuron_that_aiming_switches_on(studio):
    neuron = studio.most_raised(3)
    drawn, real = studio.generated(3, neuron, 1, 100), studio.real(3, neuron, 100)
    assert (drawn.outputs > 0.6).mean() > (real.outputs > 0.6).mean() + 0.5
