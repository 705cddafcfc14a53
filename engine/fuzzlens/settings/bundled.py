"""The names of the models and data that ship with FuzzLens."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BundledModel:
    title: str
    family: str
    shape: tuple[int, int, int]  # channels, height, width


MODELS = {
    "lenet1": BundledModel("LeNet-1", "mnist", (1, 28, 28)),
    "lenet4": BundledModel("LeNet-4", "mnist", (1, 28, 28)),
    "lenet5": BundledModel("LeNet-5", "mnist", (1, 28, 28)),
    "mnist-referee": BundledModel("MNIST referee", "mnist", (1, 28, 28)),
    "vgg11-slim": BundledModel("Slim VGG-11", "cifar10", (3, 32, 32)),
    "cifar10-cnn": BundledModel("Small CIFAR-10 CNN", "cifar10", (3, 32, 32)),
    "cifar10-referee": BundledModel("CIFAR-10 referee", "cifar10", (3, 32, 32)),
}
DATA = {
    "mnist:test": "MNIST test images",
    "mnist:train": "MNIST training images",
    "cifar10:test": "CIFAR-10, 2,000 test images",
    "cifar10:train": "CIFAR-10, 4,000 training images",
    "photos:sample": "Sample photographs",
}
# And the model that each was steered towards.
GENERATORS = {"mnist-lenet1": "lenet1", "cifar10-vgg11": "vgg11-slim"}
FAMILIES = {"mnist": "Digits", "cifar10": "CIFAR-10", "imagenet": "Photographs"}  # of presets
CLASSES = {"cifar10": ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")}


def family_of(model: str, data: str) -> str | None:
    """The bundled data set that this pair belongs to, which gives it a default profile and referee."""
    if data in DATA and f"{(family := data.partition(':')[0])}:train" in DATA:
        return family
    return MODELS[model].family if model in MODELS else None


def referee_for(choice: str, model: str, data: str) -> str | None:
    """The referee that a setting means: itself, None for `none`, or the family's own for `auto`."""
    if choice != "auto":
        return None if choice == "none" else choice
    family = family_of(model, data)
    return f"{family}-referee" if family and model != f"{family}-referee" else None


def peers_for(model: str, data: str) -> tuple[str, ...]:
    """The family's other models, without its referee."""
    family = family_of(model, data)
    others = (name for name, each in MODELS.items() if each.family == family and name != model)
    return tuple(name for name in others if name != f"{family}-referee")
