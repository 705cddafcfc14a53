"""Models whose answer for an image depends on the other images in its batch."""

import pytest
import torch
from torch import nn

import fuzzlens
from fuzzlens.errors import ModelError, UnstableModelError
from fuzzlens.models import load_network
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.objects import network_of
from fuzzlens.models.pixels import to_device
from tests.helpers import CPU, classifier, fuzz, pixels


class Digits(nn.Module):
    def __init__(self, before=None, after=None):
        super().__init__()
        self.before = before or nn.Identity()
        self.digits = load_network("lenet5").module.eval()
        self.after = after or nn.Identity()

    def forward(self, x):
        return self.after(self.digits(self.before(x)))


def batch_statistics():
    return nn.BatchNorm2d(1, track_running_stats=False)


@pytest.mark.parametrize("make", [batch_statistics, lambda: lambda x: x / x.max()], ids=["batch norm", "brightest"])
def test_each_image_is_read_alone(mnist, make):
    module = Digits(make())
    images = mnist.images[:5].copy()
    model = classifier(module, images)
    images[2] //= 9
    alone = torch.cat([module(image[None]) for image in pixels(images)])
    assert (module(pixels(images)) - alone).abs().max() > 1
    reading = model.read(to_device(images, CPU))
    torch.testing.assert_close(reading.logits, alone, atol=1e-4, rtol=0)
    assert torch.equal(reading.neurons[2:3], model.read(to_device(images[2:3], CPU)).neurons)
    labels = torch.zeros(5, dtype=torch.long)
    gradients = model.loss_gradient(pixels(images), labels)
    torch.testing.assert_close(gradients[2:3], model.loss_gradient(pixels(images[2:3]), labels[:1]))
    assert any("each image is read alone" in fact.text for fact in model.facts)


def test_its_findings_reproduce():
    run = fuzz(Digits(batch_statistics()), strategy="random", seeds=30, inputs=300, referee="none")
    assert len(run.findings) > 0
    for finding in run.findings.head(3).itertuples():
        assert run.reproduce(finding.id, Digits(batch_statistics())).prediction == finding.prediction


def test_an_ordinary_model_keeps_its_batches(lenet5):
    assert not any("alone" in fact.text for fact in lenet5.facts)


def test_a_model_with_no_answer_for_one_image_is_refused(mnist):
    with pytest.raises(ModelError, match="axis of its softmax"):
        fuzzlens.scorecard(Digits(after=nn.Softmax(0)), "mnist:test", output_kind="probabilities")
    with pytest.raises(UnstableModelError):
        ModelSpec("toy", in_memory=network_of("toy", Digits(lambda x: x + torch.rand_like(x)))).open(mnist.images, CPU)
