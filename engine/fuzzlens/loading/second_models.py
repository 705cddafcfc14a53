"""Opening a model that works beside the one under test, and describing it."""

from dataclasses import replace

from fuzzlens.errors import ModelError, SettingsError
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.messages import Fix
from fuzzlens.models import Classifier, Network
from fuzzlens.models.loading import ModelSpec
from fuzzlens.records import Fact, facts_about
from fuzzlens.settings.model_and_data import OneModelSettings
from fuzzlens.settings.run import IN_MEMORY


def open_referee(
    settings: OneModelSettings, tested: ModelUnderTest, given: Network | None = None, convention: str | None = None
) -> Classifier | None:
    """The run's referee, if it has one. `given` is a Python caller's network, and `convention` its neurons."""
    spec = ModelSpec.of_referee(settings, given)
    if spec is None:
        return None
    referee = replace(spec, convention=convention).open(tested.data.images, tested.model.device)
    if have_same_weights(referee, tested.model):
        raise SettingsError(
            f"The referee {referee.network.name} is the model under test, so it would confirm nothing. "
            "Choose another referee, or none."
        )
    require_same_classes("referee", referee, tested.model)
    return referee


def have_same_weights(one: Classifier, other: Classifier) -> bool:
    """Whether two models are one. Python objects with no weights cannot be told apart, and pass as different."""
    has_weights = next(one.network.module.parameters(), None) is not None
    has_file = one.network.black_box is not None and not one.network.name.startswith(IN_MEMORY)
    return (has_weights or has_file) and one.network.digest == other.network.digest


def require_same_classes(role: str, other: Classifier, model: Classifier) -> None:
    if other.classes != model.classes:
        without = [Fix("none", "referee", "none")] if role == "referee" else []
        raise ModelError(
            f"The {role} {other.network.name} has {other.classes} classes and {model.network.name} has "
            f"{model.classes}.",
            Fix(f"choose a {role} with the same classes"),
            *without,
        )
    names = [name.casefold() for name in model.network.classes]
    other_names = [name.casefold() for name in other.network.classes]
    if names != other_names and sorted(names) == sorted(other_names):
        raise ModelError(
            f"The {role} {other.network.name} has the classes of {model.network.name} in another order. "
            f"Choose a {role} whose outputs are in the same order."
        )


def model_facts(role: str, model: Classifier, purpose: str) -> list[Fact]:
    """A fact that names a referee or a peer and says what it does, and then that model's own account."""
    name = model.network.name
    return [Fact(role, f"{name}, which {purpose}."), *facts_about(f"{role} {name}", model.facts)]
