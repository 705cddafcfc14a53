"""The bundled networks. Each takes images in [0, 1], 28×28 grey or 32×32 colour, and returns ten logits."""

from collections import OrderedDict

from torch import Tensor, nn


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
    width *= 7 * 7  # two poolings leave 7×7 of 28×28
    for number, size in enumerate(dense, start=1):
        layers[f"fc{number}"] = nn.Linear(width, size)
        layers[f"relu{len(channels) + number}"] = nn.ReLU()
        width = size
    layers[f"fc{len(dense) + 1}"] = nn.Linear(width, 10)
    return nn.Sequential(layers)


def lenet1() -> nn.Module:
    return _lenet(channels=(4, 12), dense=())


def lenet4() -> nn.Module:
    return _lenet(channels=(6, 16), dense=(84,))


def lenet5() -> nn.Module:
    return _lenet(channels=(6, 16), dense=(120, 84))


lenet5_robust = lenet5  # it differs only in how it was trained


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride=stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def mnist_referee() -> nn.Module:
    """A network with small kernels, strides and batch normalisation, so that it shares few habits with a LeNet."""
    return nn.Sequential(
        _block(1, 16),
        _block(16, 32, stride=2),
        _block(32, 32),
        _block(32, 64, stride=2),
        _block(64, 64),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )


class _Centred(nn.Sequential):
    """Centres its input, so that zero padding is a mid grey and not a black frame."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward((x - 0.5) * 4)


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def vgg11_slim() -> nn.Module:
    """VGG-11's eight convolutions, five poolings and three dense layers, narrowed and with batch normalisation."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    channels = (32, 64, 96, 96, 128, 128, 128, 128)
    width = 3
    for number, size in enumerate(channels, start=1):
        layers[f"conv{number}"] = nn.Conv2d(width, size, 3, padding=1, bias=False)
        layers[f"norm{number}"] = nn.BatchNorm2d(size)
        layers[f"relu{number}"] = nn.ReLU()
        if number in (1, 2, 4, 6, 8):
            layers[f"pool{number}"] = nn.MaxPool2d(2)
        width = size
    layers["flatten"] = nn.Flatten()
    for number in (1, 2):
        layers[f"fc{number}"] = nn.Linear(width, width)
        layers[f"relu{len(channels) + number}"] = nn.ReLU()
    layers["fc3"] = nn.Linear(width, 10)
    return _Centred(layers)


def cifar10_cnn() -> nn.Module:
    """Four strided convolutions: a quick second opinion for DeepXplore."""
    return _Centred(
        _block(3, 32, stride=2),
        _block(32, 64, stride=2),
        _block(64, 64),
        _block(64, 128, stride=2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(128, 10),
    )


cifar10_cheat = cifar10_cnn  # it differs only in what it was trained on


def cifar10_referee() -> nn.Module:
    """A residual network with strides and no pooling, so that it shares few habits with a VGG."""
    return _Centred(
        _block(3, 24),
        _block(24, 48, stride=2),
        _Residual(_block(48, 48), _block(48, 48)),
        _block(48, 96, stride=2),
        _block(96, 128, stride=2),
        _Residual(_block(128, 128), _block(128, 128)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(128, 10),
    )


def cifar10_resnet() -> nn.Module:
    """ResNet-18 up to the middle of its third stage, on enlarged images. It began from ImageNet's weights."""
    from torchvision.models import resnet18

    whole = resnet18()
    next_to_last, last = whole.layer3
    return _Centred(
        nn.Upsample(size=80, mode="bilinear"),
        nn.Sequential(whole.conv1, whole.bn1, whole.relu, whole.maxpool),
        whole.layer1,
        whole.layer2,
        next_to_last,
        nn.Sequential(last.conv1, last.bn1, nn.ReLU()),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(256, 10),
    )
