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
}
DATA = {"mnist:test": "MNIST test images", "mnist:train": "MNIST training images"}
GENERATORS = {"mnist-lenet1": "lenet1"}  # and the model that each was steered towards


def family_of(model: str, data: str) -> str | None:
    """The bundled data set that this pair belongs to, which gives it a default profile and referee."""
    if data in DATA:
        return data.partition(":")[0]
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
