import torch
from safetensors.torch import load_file
from torch import nn

import fuzzlens
from fuzzlens.models import architectures
from fuzzlens.paths import ASSETS

CONDITIONS = ["low_light", "translate"]
BLIND_IN_THE_DARK = f"{__file__}:BlindInTheDark"


def lenet1():
    module = architectures.lenet1()
    module.load_state_dict(load_file(ASSETS / "models" / "lenet1.safetensors"))
    return module.eval()


class BlindInTheDark(nn.Module):
    """LeNet-1 with a planted regression: it says the next digit for an image that has ink, but no bright pixel."""

    def __init__(self):
        super().__init__()
        self.lenet = lenet1()

    def forward(self, images):
        logits = self.lenet(images)
        is_dark = images.amax(dim=(1, 2, 3)) < 0.4
        return torch.where(is_dark[:, None], logits.roll(1, dims=1), logits)


def reversed_weights():
    """LeNet-1's weights with its outputs in the opposite order."""
    weights = lenet1().state_dict()
    return weights | {name: weights[name].flip(0) for name in ("fc1.weight", "fc1.bias")}


def diff(model="lenet1", new_model=None, data="mnist:test", labels=None, **values):
    defaults = {"device": "cpu", "images": 60, "conditions": CONDITIONS}
    return fuzzlens.diff(model, new_model, data, labels, **(defaults | values))
