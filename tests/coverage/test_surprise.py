import numpy as np
import pytest
import torch
from dnn_tip.surprise import DSA, LSA, MultiModalSA, SurpriseCoverageMapper

from fuzzlens.errors import DataError, SettingsError
from fuzzlens.models import Reading
from fuzzlens.records import Layer
from tests.helpers import classifier, feed, track


def surprise(spelling, traces, classes):
    layers = [Layer("hidden", "Linear", traces.shape[1], 1)]
    return track([spelling], layers, sample=lambda count, columns: (traces[:count, columns], classes[:count]))


@pytest.fixture(scope="module")
def readings(mnist, mnist_train):
    """LeNet-5's predictions and the first twelve neurons of its last hidden layer."""
    model = classifier("lenet5", mnist.images)
    both = (next(model.read_all(images, 1500)) for images in (mnist_train.images, mnist.images[:300]))
    return [Reading(each.logits, each.neurons[:, -94:-82]) for each in both]


@pytest.mark.parametrize(("name", "upper"), [("lsc", 40), ("dsc", 2)])
def test_scores_and_coverage_agree_with_dnn_tip(readings, name, upper):
    (traces, classes), (values, predictions) = (
        (each.neurons.double().numpy(), each.logits.argmax(1).numpy()) for each in readings
    )
    if name == "dsc":
        expected = DSA(traces, classes)(values, predictions)
    else:
        expected = MultiModalSA.build_by_class(traces, classes, lambda own, _: LSA(own))(values, predictions)
    tracker = surprise(f"{name}:50:upper={upper}", readings[0].neurons, readings[0].logits.argmax(1))
    (criterion,) = tracker.criteria.values()
    np.testing.assert_allclose(criterion.score(readings[1]), expected, rtol=2e-3, atol=2e-3)
    feed(tracker, readings[1].neurons, logits=readings[1].logits)
    buckets = SurpriseCoverageMapper(50, upper).get_coverage_profile(expected).any(0)
    assert criterion.covered.tolist() == buckets.tolist()
    assert 10 < buckets.sum() < 50


def test_distance_surprise_on_paper():
    traces = torch.tensor([[0.0, 0], [0, 1], [0, 3], [4, 0], [4, 1], [4, 3]])
    (criterion,) = surprise("dsc", traces, torch.tensor([0, 0, 0, 1, 1, 1])).criteria.values()
    reading = Reading(torch.tensor([[1.0, 0], [0, 1]]), torch.tensor([[-1.0, 0], [-1, 0]]))
    assert criterion.score(reading).tolist() == [1 / 4, 5 / 4]


@pytest.mark.parametrize("name", ["lsc", "dsc"])
def test_a_class_never_predicted_on_the_profile_data_covers_nothing(name):
    tracker = surprise(name, torch.randn(60, 3), torch.arange(60) % 2)
    assert feed(tracker, torch.zeros(2, 3), logits=[[0, 0, 1, 0], [0, 0, 0, 1]]) == [[0, 0]]


def test_limits_are_said():
    assert "300 most variable of the 400" in surprise("lsc", torch.randn(40, 400), torch.arange(40) % 2).notes[0]
    with pytest.raises(SettingsError, match="Use dsc"):
        surprise("lsc", torch.randn(1000, 300), torch.arange(1000))
    with pytest.raises(DataError, match="too few or too alike"):
        surprise("dsc", torch.randn(40, 3), torch.zeros(40, dtype=torch.long))
    with pytest.raises(SettingsError, match="Unknown layer 'top'"):
        surprise("dsc:layer=top", torch.randn(40, 3), torch.arange(40) % 2)
