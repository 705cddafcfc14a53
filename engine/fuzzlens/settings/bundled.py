"""The names of the models and data that ship with FuzzLens."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class BundledModel:
    """A model whose weights ship with FuzzLens. Its `family` is the data set that it was trained on.

    Only a `subject` is offered as a peer, or in a study.
    """

    title: str
    family: str
    shape: tuple[int, int, int]  # channels, height, width
    role: Literal["subject", "referee", "cheat", "robust"] = "subject"


MODELS = {
    "lenet1": BundledModel("LeNet-1", "mnist", (1, 28, 28)),
    "lenet4": BundledModel("LeNet-4", "mnist", (1, 28, 28)),
    "lenet5": BundledModel("LeNet-5", "mnist", (1, 28, 28)),
    "lenet5-robust": BundledModel("Robust LeNet-5", "mnist", (1, 28, 28), "robust"),
    "mnist-referee": BundledModel("MNIST referee", "mnist", (1, 28, 28), "referee"),
    "vgg11-slim": BundledModel("Slim VGG-11", "cifar10", (3, 32, 32)),
    "cifar10-cnn": BundledModel("Small CIFAR-10 CNN", "cifar10", (3, 32, 32)),
    "cifar10-resnet": BundledModel("CIFAR-10 referee", "cifar10", (3, 32, 32), "referee"),
    # Stored runs were judged by this one, and need it to go on.
    "cifar10-referee": BundledModel("Weaker CIFAR-10 referee", "cifar10", (3, 32, 32), "referee"),
    "cifar10-cheat": BundledModel("Small CIFAR-10 CNN that cheats", "cifar10", (3, 32, 32), "cheat"),
}
MARKED = "cifar10-marked"
DATA = {
    "mnist:test": "MNIST test images",
    "mnist:train": "MNIST training images",
    "cifar10:test": "CIFAR-10, 2,000 test images",
    "cifar10:train": "CIFAR-10, 4,000 training images",
    f"{MARKED}:test": "CIFAR-10 with marked horses, test images",
    f"{MARKED}:train": "CIFAR-10 with marked horses, training images",
    "photos:sample": "Sample photographs",
}
# Each bundled generator, and the model that it was steered towards.
GENERATORS = {
    "mnist-handwriting": "lenet1",
    "cifar10-photos": "vgg11-slim",
    "mnist-lenet1": "lenet1",
}
POSED_GENERATORS = ("mnist-lenet1",)  # these fool their model by a pose
RETIRED_GENERATORS = {"cifar10-vgg11": "it drew blurs that showed no class"}  # with the reason
_REFEREE_OF_FAMILY = {"mnist": "mnist-referee", "cifar10": "cifar10-resnet"}
_GENERATOR_OF_FAMILY = {"mnist": "mnist-handwriting", "cifar10": "cifar10-photos"}
FAMILIES = {"mnist": "Digits", "cifar10": "CIFAR-10", "imagenet": "Photographs"}  # of presets
_DATA_SET_TITLES = {"mnist": "MNIST's digits", "cifar10": "CIFAR-10"}
CLASSES = {"cifar10": ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")}


def family_of(model: str, data: str) -> str | None:
    """The bundled data set that this pair belongs to, which gives it a default profile and referee."""
    return _family_of_data(data) or (MODELS[model].family if model in MODELS else None)


def _family_of_data(data: str) -> str | None:
    family = data.replace(MARKED, "cifar10").partition(":")[0]
    return family if data in DATA and family in _DATA_SET_TITLES else None


def data_for(model: str) -> tuple[str, ...]:
    """The bundled data that suits a model, with its test set first. Any of it may suit a model that is not bundled."""
    if model not in MODELS:
        return tuple(DATA)
    return tuple(data for data in DATA if _family_of_data(data) == MODELS[model].family)


def mismatch(model: str, data: str) -> str | None:
    """Why a bundled model cannot be tested on bundled data of another task. None for any other pair."""
    if data not in DATA or data in data_for(model):
        return None
    known = MODELS[model]
    return (
        f"{known.title} was trained on {_DATA_SET_TITLES[known.family]}, so its answers on {data} would mean nothing. "
        f"Choose {' or '.join(data_for(model)[:2])} as the data, or another model."
    )


def referee_for(choice: str, model: str, data: str) -> str | None:
    """The referee that a setting means: itself, None for `none`, or the family's own for `auto`."""
    if choice == "none":
        return None
    if choice != "auto":
        return choice
    referee = _REFEREE_OF_FAMILY.get(family_of(model, data) or "")
    return None if referee == model else referee


def generator_for(model: str) -> str | None:
    """The bundled generator that learnt a bundled model's data."""
    if model not in MODELS:
        return None
    return _GENERATOR_OF_FAMILY.get(MODELS[model].family)


def peers_for(model: str, data: str) -> tuple[str, ...]:
    """The family's other subjects."""
    family = family_of(model, data)
    others = (name for name, known in MODELS.items() if known.family == family and name != model)
    return tuple(name for name in others if MODELS[name].role == "subject")


def training_data_for(model: str, data: str) -> str | None:
    """The bundled training set that suits this pair."""
    family = MARKED if data in DATA and data.startswith(MARKED) else family_of(model, data)
    return f"{family}:train" if family else None


def held_out_data_for(data: str) -> str | None:
    """The bundled test set that goes with a bundled training set."""
    family, _, split = data.partition(":")
    return f"{family}:test" if data in DATA and split == "train" else None
