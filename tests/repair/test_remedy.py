"""The transform that users take home."""

import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from torchvision import transforms

from fuzzlens.errors import FuzzLensError
from fuzzlens.models import load_network
from fuzzlens.repair.remedy import Remedy
from tests.helpers import noise_images, pixels

MUTATORS = ["gaussian_noise:severity=2..4", "fog:severity=2..4", "rotate:10..25"]


def changed_share(before, after):
    return (before != after).flatten(1).any(dim=1).float().mean().item()


@settings(max_examples=15, deadline=None)
@given(
    st.sampled_from([(), (1,), (5,)]),
    st.sampled_from([1, 3]),
    st.integers(8, 20),
    st.sampled_from([torch.uint8, torch.float16, torch.float32, torch.float64]),
)
def test_it_gives_back_what_it_was_given_and_leaves_that_alone(batch, channels, height, dtype):
    images = torch.randint(256, (*batch, channels, height, 12), generator=torch.Generator().manual_seed(0))
    images = images.to(dtype) if dtype == torch.uint8 else (images / 255).to(dtype)
    before = images.clone()
    changed = Remedy(MUTATORS, share=1)(images)
    assert changed.shape == images.shape
    assert changed.dtype == dtype
    assert not torch.equal(changed, images)
    assert torch.equal(images, before)


def test_it_changes_its_share_of_the_images_and_follows_torchs_seed():
    images = pixels(noise_images(400))
    remedy = pickle.loads(pickle.dumps(Remedy(MUTATORS, share=0.25)))
    torch.manual_seed(1)
    first = remedy(images)
    assert changed_share(images, first) == pytest.approx(0.25, abs=0.07)
    assert not torch.equal(remedy(images), first)
    torch.manual_seed(1)
    assert torch.equal(remedy(images), first)


@pytest.mark.parametrize("place", [0, 1])
def test_it_works_in_torchvisions_compose_before_or_after_to_tensor(place):
    steps = [transforms.ToTensor(), transforms.Normalize(0.5, 0.25)]
    plain = transforms.Compose(list(steps))
    steps.insert(place, Remedy(MUTATORS, share=1))
    image = Image.fromarray(noise_images(1, (16, 16, 3))[0])
    batch = next(iter(DataLoader([transforms.Compose(steps)(image) for _ in range(4)], batch_size=4)))
    assert changed_share(plain(image), batch) == 1
    assert len(batch.unique(dim=0)) == 4


def test_more_draws_give_harder_images(mnist):
    model = load_network("lenet1").module
    images = pixels(mnist.images[:200])
    labels = torch.tensor(mnist.labels[:200])
    remedy = Remedy("rotate:-45..45", share=1)
    torch.manual_seed(0)
    one, six = (F.cross_entropy(model(remedy.hardest(model, images, labels, draws)), labels) for draws in (1, 6))
    assert six > 2 * one


def test_choosing_the_hardest_leaves_a_training_model_as_it_was():
    model = nn.Sequential(nn.BatchNorm2d(1), nn.Dropout().eval(), nn.Flatten(), nn.Linear(64, 3))
    images = pixels(noise_images(8))
    attacked = Remedy("fgsm:eps=0.1", share=1).hardest(model, images, torch.zeros(8, dtype=torch.long))
    assert (attacked - images).abs().max() == pytest.approx(0.1, abs=0.003)
    assert [part.training for part in model] == [True, False, True, True]
    assert model[0].num_batches_tracked == 0
    assert all(weight.grad is None for weight in model.parameters())


@pytest.mark.parametrize(
    ("mutator", "images", "words"),
    [
        ("fog", torch.linspace(-2, 2, 192).view(3, 8, 8), "before Normalize"),
        ("fog", torch.full((3, 8, 8), torch.nan), "floats from 0 to 1"),
        ("fog", torch.zeros(8, 8, 3), "Give C×H×W"),
        ("fog", torch.zeros(3, 8, 8, dtype=torch.int64), "Give uint8"),
        ("fog", np.zeros((8, 8, 3)), "PIL image or a tensor"),
        ("fog", Image.new("P", (8, 8)), "Convert it to RGB"),
        ("fgsm", torch.zeros(3, 8, 8), "remedy.hardest"),
        ("fogg", None, "Did you mean 'fog'"),
    ],
)
def test_what_it_cannot_change_is_refused_with_advice(mutator, images, words):
    with pytest.raises(FuzzLensError, match=words):
        Remedy(mutator, share=1)(images)
