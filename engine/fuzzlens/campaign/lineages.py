"""Mutations and lineages in words."""

from collections.abc import Sequence
from typing import SupportsFloat, SupportsInt

import numpy as np

from fuzzlens.records import GRADIENT_NOISE, Finding, Mutation, Seed, change_made_by
from fuzzlens.settings.condition_tables import ConditionSettings
from fuzzlens.settings.ladders import MAX_SEVERITY, ImageShape
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.numbers import in_levels
from fuzzlens.settings.transforms import BrightnessSettings
from fuzzlens.text import listed, plural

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
    if change_made_by(link.mutator) == GRADIENT_NOISE:
        return f"gradient noise aimed at {link.mutator}"
    return _DEEPXPLORE_CAUSES.get(link.mutator, link.mutator.replace("_", " "))


def general_cause(link: Mutation) -> str:
    """Like `cause_of`, for every mutation by the same mutator: "a shift" and not "a shift left"."""
    return cause_named(change_made_by(link.mutator))


def cause_named(change: str) -> str:
    """A kind of change, such as a finding needs, in words that can follow "under"."""
    member = MutatorSettings.members.get(change)
    if member is None:
        return _DEEPXPLORE_CAUSES.get(change, change.replace("_", " "))
    return (member.cause or member.title.lower()) if member.effects else member.effect({})


def severity_of(link: Mutation) -> float | None:
    """A mutation's severity, if it has one."""
    member = MutatorSettings.members.get(link.mutator)
    # A step of a gradient walk may share its name with a user's mutator, but not its parameters.
    if member is None or not member.has_severity() or list(link.parameters) != member.drawn_parameters():
        return None
    return float(member.severity_of(link.parameters))


def strength_of(link: Mutation, image_shape: ImageShape | None = None, mutators: Sequence[MutatorSettings] = ()) -> str:
    """How strong a mutation is, as in `severity 1.4` or `radius 0.45`.

    It is empty for a step of a gradient walk, and for an attack whose parameters only cap its change.
    With `image_shape`, a severity is followed by what it comes to, as in `severity 1.4 (σ = 0.14)`. That is by the
    tables of the run's own `mutators`.
    """
    member = MutatorSettings.members.get(link.mutator)
    severity = severity_of(link)
    if member is None:  # it may be a user's own, which this process has not loaded
        return f"severity {link.parameters['severity']:.1f}" if "severity" in link.parameters else ""
    if member.seeks_least_change:
        return ""
    if severity is None:
        changed = {name: value for name, value in link.parameters.items() if value != member.neutral.get(name)}
        return ", ".join(f"{name} {value:.2g}" for name, value in changed.items())
    text = f"severity {severity:.1f}"
    if image_shape is None or not 0 < severity <= MAX_SEVERITY:
        return text
    own = next((mutator for mutator in mutators if mutator.name == link.mutator), None)
    strength_text = own.own_strength_text if isinstance(own, ConditionSettings) else member.strength_text
    return f"{text} ({strength_text(severity, image_shape)})"


def joint_cause(links: Sequence[Mutation]) -> str:
    """Mutations that act together, in words that can follow "under", as in "under a shift left with fog"."""
    first, *others = dict.fromkeys(map(cause_of, links))
    if not others:
        return first
    return f"{first} with {' and '.join(others)}"


def unbounded_cause(lineage: Sequence[Mutation]) -> str:
    """In words, the moves and conditions of a lineage, which the constraint leaves out when it measures a change."""
    members = MutatorSettings.members  # one that this process lacks is a user's function, which counts as a condition
    links = [link for link in lineage if link.mutator not in members or members[link.mutator].changes_reference()]
    return listed(list(dict.fromkeys(map(general_cause, links))) or ["the move"])


def change_sentence(finding: Finding, seed: Seed) -> str:
    """How far a finding's pixels are from its seed's, and how much of that the constraint bounds."""
    change = np.abs(finding.image.astype(np.int16) - seed.image) / 255
    sentence = f"Against the seed, {_extent(np.count_nonzero(change), change.max(), np.linalg.norm(change))}."
    if finding.reference is None and finding.l0:
        return sentence
    cause = unbounded_cause(finding.lineage)
    if not finding.l0:
        return f"{sentence} All of that comes from {cause}."
    return f"{sentence} Apart from {cause}, {_extent(finding.l0, finding.linf, finding.l2)}."


def _extent(values: SupportsInt, largest: float, length: SupportsFloat) -> str:
    return f"{plural(int(values), 'value')} changed, by at most {in_levels(largest)}; L2 {float(length):.2f}"


def lineage_text(lineage: Sequence[Mutation]) -> str:
    return " > ".join(map(mutation_text, lineage))
