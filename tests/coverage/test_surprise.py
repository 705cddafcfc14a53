import numpy as np
import pytest
import torch
from dnn_tip.surprise import DSA, LSA, MultiModalSA, SurpriseCoverageMapper

from fuzzlens.errors import DataError, SettingsError
from fuzzlens.models import Reading
from fuzzlens.models.neurons import spans
from fuzzlens.records import Layer
from tests.helpers import feed, track


def surprise(spelling, traces, classes):
    layers = [Layer("hidden", "Linear", traces.shape[1], 1)]
    return track([spelling], layers, sample=lambda count, columns: (traces[:count, columns], classes[:count]))


def read_twelve_neurons(model, images):
    """LeNet-5's logits, and the first twelve neurons of its last hidden layer."""
    (reading,) = model.read_all(images, len(images))
    last_hidden = reading.neurons[:, spans(model.layers)[-2]]
    return Reading(reading.logits, last_hidden[:, :12])


@pytest.fixture(scope="module")
def profile_reading(lenet5, mnist_train):
    return read_twelve_neurons(lenet5, mnist_train.images[:1500])


@pytest.fixture(scope="module")
def new_reading(lenet5, mnist):
    return read_twelve_neurons(lenet5, mnist.images[:300])


def dnn_tip_scores(name, profile_reading, new_reading):
    traces = profile_reading.neurons.double().numpy()
    classes = profile_reading.logits.argmax(1).numpy()
    if name == "dsc":
        scorer = DSA(traces, classes, badge_size=300)
    else:
        scorer = MultiModalSA.build_by_class(traces, classes, lambda class_traces, _: LSA(class_traces))
    return scorer(new_reading.neurons.double().numpy(), new_reading.logits.argmax(1).numpy())


@pytest.mark.parametrize(("name", "upper"), [("lsc", 40), ("dsc", 2)])
def test_scores_and_coverage_agree_with_dnn_tip(profile_reading, new_reading, name, upper):
    expected = dnn_tip_scores(name, profile_reading, new_reading)
    tracker = surprise(f"{name}:50:upper={upper}", profile_reading.neurons, profile_reading.logits.argmax(1))
    (criterion,) = tracker.criteria.values()
    np.testing.assert_allclose(criterion.score(new_reading), expected, rtol=2e-3, atol=2e-3)
    feed(tracker, new_reading.neurons, logits=new_reading.logits)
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
