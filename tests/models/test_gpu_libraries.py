"""What cuDNN and Apple's GPU do otherwise than a CPU."""

import warnings
from functools import partial
from unittest import mock

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import fuzzlens
from fuzzlens.models import Classifier
from fuzzlens.models.devices import full_precision
from fuzzlens.models.objects import network_of
from fuzzlens.models.pixels import to_device
from fuzzlens.models.transfers import send
from fuzzlens.mutators import apply_condition
from fuzzlens.settings.conditions import CONDITIONS
from tests.helpers import CPU, noise_images, pixels

IMAGES = noise_images()
GPU = torch.device("cuda" if torch.cuda.is_available() else "mps")
FORMS = ("module", "TorchScript", "exported")


class ReadsRows(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.rows = layer(8, 16, batch_first=True)
        self.head = nn.Linear(16, 3)

    def forward(self, x):
        return self.head(self.rows(x[:, 0])[0][:, -1])


def recurrent(form, layer=nn.LSTM):
    module = ReadsRows(layer).eval()
    with warnings.catch_warnings(action="ignore"):
        if form == "TorchScript":
            return torch.jit.script(module)
        return torch.export.export(module, (pixels(IMAGES),)) if form == "exported" else module


class Operators(TorchDispatchMode):
    """Records each operator that runs, and whether cuDNN was on for it."""

    def __init__(self):
        super().__init__()
        self.names = set()
        self.cudnn = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.add(func.overloadpacket.__name__)
        self.cudnn.add(torch.backends.cudnn.enabled)
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("form", [*FORMS, "not recurrent"])
def test_cudnn_is_off_for_the_gradient_of_a_recurrent_model_alone(form):
    given = recurrent(form) if form in FORMS else nn.Sequential(nn.Flatten(), nn.Linear(64, 3))
    model = Classifier(network_of("toy", given), IMAGES, CPU, None)
    with Operators() as answering:
        model.answer(to_device(IMAGES, CPU))
    with Operators() as attacking:
        model.loss_gradient(pixels(IMAGES), torch.zeros(len(IMAGES), dtype=torch.long))
    assert answering.cudnn == {True}
    assert (False in attacking.cudnn) == (form in FORMS)
    assert torch.backends.cudnn.enabled


@pytest.mark.parametrize("precision", ["tf32", "ieee"])
def test_a_model_may_set_cudnns_flags_itself_and_the_users_come_back(request, precision):
    cudnn = torch.backends.cudnn
    request.addfinalizer(partial(setattr, cudnn, "allow_tf32", True))
    cudnn.conv.fp32_precision = precision
    with full_precision(torch.device("cuda")):
        with cudnn.flags(enabled=False):
            assert not cudnn.enabled
        assert "tf32" not in (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision)
    assert (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision) == (precision, "tf32")


def test_no_condition_shuffles_channels_off_the_cpu():
    images = torch.empty(2, 3, 40, 56, dtype=torch.uint8, device="meta")
    with Operators() as operators:
        for name in set(CONDITIONS) - {"jpeg_compression"}:
            apply_condition(name, images, [1, 4], 0)
    assert any("embedding_bag" in name for name in operators.names)
    assert not any("channel_shuffle" in name for name in operators.names)


def test_a_copy_to_apples_gpu_is_waited_for():
    tensor = mock.Mock(device=CPU)
    send(tensor, torch.device("mps"))
    tensor.to.assert_called_once_with(torch.device("mps"))


@pytest.mark.gpu
@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize("form", FORMS)
def test_a_recurrent_model_has_the_same_gradient_on_a_gpu(form, layer):
    given = recurrent(form, layer)
    labels = torch.arange(len(IMAGES)) % 3
    here, there = (
        Classifier(network_of("toy", given), IMAGES, device, None)
        .loss_gradient(pixels(IMAGES).to(device), labels.to(device))
        .cpu()
        for device in (CPU, GPU)
    )
    assert here.abs().max() > 1e-3
    torch.testing.assert_close(there, here, atol=1e-5, rtol=1e-3)


class SwitchesCudnnOff(ReadsRows):
    def forward(self, x):
        with torch.backends.cudnn.flags(enabled=False):
            return super().forward(x)


@pytest.mark.gpu
@pytest.mark.parametrize("model", [ReadsRows, SwitchesCudnnOff])
@pytest.mark.parametrize("strategy", ["attack", "dlfuzz"])
def test_a_recurrent_model_can_be_searched_by_gradient_on_a_gpu(model, strategy):
    run = fuzzlens.fuzz(model(nn.LSTM), noise_images(64), strategy=strategy, inputs=64, device=GPU.type)
    assert run.summary["inputs"] >= 64
