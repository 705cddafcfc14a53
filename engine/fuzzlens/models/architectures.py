"""The bundled networks. Each takes `[batch, 1, 28, 28]` in [0, 1] and returns ten logits."""

from collections import OrderedDict

from torch import nn


def _lenet(channels: tuple[int, int], dense: tuple[int, ...]) -> nn.Sequential:
    """A LeNet as DeepXplore builds it: two padded 5×5 convolutions with pooling, then dense layers."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    width = 1
    for number, size in enumerate(channels, start=1):
        layers[f"conv{number}"] = nn.Conv2d(width, size, 5, padding=2)
        layers[f"relu{number}"] = nn.ReLU()
        layers[f"pool{number}"] = nn.MaxPool2d(2)
        width = size
    layers["flatten"] = nn.Flatten()
    width *= 7 * 7
    for number, size in enumerate(dense, start=1):
        layers[f"fc{number}"] = nn.Linear(width, size)
        layers[f"relu{number + 2}"] = nn.ReLU()
        width = size
    layers[f"fc{len(dense) + 1}"] = nn.Linear(width, 10)
    return nn.Sequential(layers)


def lenet1() -> nn.Module:
    return _lenet((4, 12), ())


def lenet4() -> nn.Module:
    return _lenet((6, 16), (84,))


def lenet5() -> nn.Module:
    return _lenet((6, 16), (120, 84))


def mnist_referee() -> nn.Module:
    """Small kernels, strides and batch normalisation, so that it shares few habits with a LeNet."""

    def block(inputs: int, outputs: int, stride: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())

    return nn.Sequential(
        block(1, 16, 1),
        block(16, 32, 2),
        block(32, 32, 1),
        block(32, 64, 2),
        block(64, 64, 1),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )
