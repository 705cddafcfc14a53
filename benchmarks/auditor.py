"""A third classifier that checks the referee. It takes no part in any campaign."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from fuzzlens import Run

WEIGHTS = Path(__file__).with_name("auditor.safetensors")


class _Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def _block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


def auditor() -> nn.Module:
    """A residual network with global pooling: neither a LeNet nor the referee's design."""
    return nn.Sequential(
        _block(1, 32, kernel=5, stride=2),
        _Residual(_block(32, 32)),
        _block(32, 64, stride=2),
        _Residual(_block(64, 64), _block(64, 64)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )


@torch.no_grad()
def audit(images: np.ndarray) -> np.ndarray:
    """The auditor's class for each of `[N, 28, 28, 1]` uint8 images."""
    network = auditor().eval()
    network.load_state_dict(load_file(WEIGHTS))
    pixels = torch.tensor(images).permute(0, 3, 1, 2) / 255
    return torch.cat([network(batch).argmax(1) for batch in pixels.split(256)]).numpy()


def label_kept(runs: Sequence[Run], verdict: str) -> float:
    """The share of these runs' findings with that verdict in which the auditor sees the expected label."""
    kept = []
    for run in runs:
        sees_label = audit(run.images) == run.findings.label
        kept.append(sees_label[run.findings.verdict == verdict])
    return float(np.concatenate(kept).mean())
