"""Mutations and lineages in words."""

from collections.abc import Sequence

from fuzzlens.records import Mutation
from fuzzlens.settings.mutators import MutatorSettings


def mutation_text(link: Mutation) -> str:
    return f"{link.mutator}({', '.join(f'{name}={value:g}' for name, value in link.parameters.items())})"


def cause_of(link: Mutation) -> str:
    """A link in words that follow "under"."""
    if mutator := MutatorSettings.members.get(link.mutator):
        return mutator.effect(link.parameters)
    if link.mutator.endswith(" neurons"):
        return f"gradient noise aimed at {link.mutator}"
    return {"light": "a change of light", "occlusion": "a painted patch", "blackout": "black patches"}.get(
        link.mutator, link.mutator
    )


def lineage_text(lineage: Sequence[Mutation]) -> str:
    return " > ".join(map(mutation_text, lineage))
