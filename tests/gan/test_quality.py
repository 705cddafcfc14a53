import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
import torch
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from fuzzlens.gan import quality
from fuzzlens.gan.likeness import centres_of_mass, told_apart
from fuzzlens.gan.scores import vitals
from fuzzlens.generators.diagnosis import diagnose
from fuzzlens.generators.explorer import GeneratorExplorer
from fuzzlens.models.pixels import to_device
from tests.helpers import CPU, pixels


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
        scores = vitals(to_device(images, CPU), labels, lenet5, lenet5, mnist_train)
        return " ".join(diagnose(scores, steered=True))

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
def test_the_bundled_generator_is_healthy_and_raises_its_target_neuron(explorer):
    result = explorer.assess(count=500)
    assert explorer.warnings == []
    assert diagnose(result.vitals, steered=True) == []
    assert result.judge == "mnist-referee"
    aimed_output, natural_output = result.neuron_output
    assert aimed_output > 1.5 * natural_output
    generated_distance, real_distance = result.frechet_distance
    assert generated_distance > real_distance
    generated_curve, real_curve = result.coverage
    assert generated_curve[-1] == 1
    assert real_curve[generated_curve.index(1)] < 1
    assert result.real_images == "from mnist:test"  # the model was trained on the generator's data
    generated_offset, real_offset = result.off_centre
    assert generated_offset > 3  # this one poses its digits
    assert real_offset < 0.5
    generated_told_apart, real_told_apart = result.told_apart
    assert generated_told_apart > 0.9
    assert real_told_apart == pytest.approx(0.5, abs=0.06)


def test_centres_of_mass_match_scipy_on_any_plain_background(mnist):
    digits = pixels(mnist.images[:20])
    expected = [scipy.ndimage.center_of_mass(image[0].numpy()) for image in digits]
    np.testing.assert_allclose(centres_of_mass(digits, "black"), expected, atol=1e-4)
    np.testing.assert_allclose(centres_of_mass(1 - digits, "white"), expected, atol=1e-4)


def test_telling_sets_apart_matches_scikit_learn():
    features = torch.randn(60, 4)
    features[30:] *= 2
    nearest_neighbour = KNeighborsClassifier(1)
    scores = cross_val_score(nearest_neighbour, scale(features), np.arange(60) // 30, cv=LeaveOneOut())
    assert told_apart(features[:30], features[30:]) == pytest.approx(scores.mean())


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
