"""Mutations and lineages in words."""

from collections.abc import Sequence

from fuzzlens.records import Mutation
from fuzzlens.settings.mutators import BrightnessSettings, MutatorSettings

_DEEPXPLORE_CAUSES = {"light": "a change of light", "occlusion": "a painted patch", "blackout": "black patches"}


def mutation_text(link: Mutation) -> str:
    """A mutation with its parameters, as in `rotate(angle=12.5)`."""
    parameters = ", ".join(f"{name}={value:g}" for name, value in link.parameters.items())
    return f"{link.mutator}({parameters})"


def cause_of(link: Mutation, lightening: float = 0) -> str:
    """A mutation in words that can follow "under", as in "under a change of light".

    `lightening` is how much it raised the image's mean, if that is known.
    """
    if link.mutator == BrightnessSettings.name and lightening:
        return "brightening" if lightening > 0 else "darkening"  # its factor and its offset may pull both ways
    if link.mutator in MutatorSettings.members:
        return MutatorSettings.members[link.mutator].effect(link.parameters)
    if link.mutator.endswith(" neurons"):  # DLFuzz names a step after the neurons that it aims at
        return f"gradient noise aimed at {link.mutator}"
    return _DEEPXPLORE_CAUSES.get(link.mutator, link.mutator)


def lineage_text(lineage: Sequence[Mutation]) -> str:
    return " > ".join(map(mutation_text, lineage))
