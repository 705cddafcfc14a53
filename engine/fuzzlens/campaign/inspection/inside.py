"""A finding from the inside: its way through the network, its neurons' cards, and the boundary around it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.inspection.inspector import FindingInspector, as_batch, is_replayable, weakened
from fuzzlens.campaign.lineages import cause_of, lineage_text
from fuzzlens.campaign.neurons import neuron_card
from fuzzlens.inside.boundary import Axis, Plane, attack_plane, boundary_map, per_image, random_like
from fuzzlens.inside.cards import locate
from fuzzlens.inside.culprits import TracedPair
from fuzzlens.inside.scene import Naming, Scene, lone_scene, pair_scene
from fuzzlens.inside.scripts import saved_page
from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.records import NO_SEED, Finding, Mutation
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.text import plural

TITLES = {"seed": "Seed", "changed": "Finding"}
_SAVED_HEIGHT = 520
_SAVED_CARDS = 6  # of each stage


def finding_scene(inspector: FindingInspector, finding: Finding) -> Scene:
    """The finding beside its seed or, if it was generated, alone."""
    naming = Naming(inspector.setup.class_names, finding.label)
    if finding.seed_id == NO_SEED:
        return lone_scene(inspector.model, finding.image, naming) | {"titles": {"seed": "Finding"}}
    seed = inspector.store.seed(finding.seed_id).image
    return pair_scene(TracedPair(inspector.model, seed, finding.image), naming) | {"titles": TITLES}


def card_with_patches(inspector: FindingInspector, neuron: int, finding: Finding | None = None) -> dict[str, Any]:
    """A neuron's card, with where a finding and its seed fall in its range."""
    shown = {}
    if finding and finding.seed_id == NO_SEED:
        shown = {"seed": as_batch(finding.image)}
    elif finding:
        shown = {"seed": inspector.seed(finding), "changed": as_batch(finding.image)}
    marks = {name: float(inspector.model.read(image).neurons[0, neuron]) for name, image in shown.items()}
    exemplars = inspector.exemplars
    values = exemplars.neurons[:, neuron].numpy()
    source = plural(len(values), "seed" if inspector.setup.seeds else "generated finding")
    card = neuron_card(inspector.store, inspector.setup, neuron, values=values, source=source, marks=marks)
    return card | {"patches": exemplars.plain(*locate(inspector.model.layers, neuron)), "patchesFrom": source}


def finding_boundary(inspector: FindingInspector, finding: Finding) -> dict[str, Any]:
    naming = Naming(inspector.setup.class_names, finding.label)
    return boundary_map(inspector.model, _plane(inspector, finding), finding.image.shape, naming) | {"titles": TITLES}


def _plane(inspector: FindingInspector, finding: Finding) -> Plane:
    """An attack's direction against noise, one change against noise, or a last change against those before it."""
    seed = inspector.seed(finding)
    *earlier, last = finding.lineage
    if not is_replayable(finding) or any(map(_is_attack, finding.lineage)):
        seed_image = inspector.store.seed(finding.seed_id).image
        return attack_plane(inspector.model, seed_image, finding.image, "towards the finding")

    def two_changes(x: np.ndarray, y: np.ndarray) -> Tensor:
        pairs = zip(x.tolist(), y.tolist(), strict=True)
        lineages = [[*(weakened(link, before) for link in earlier), weakened(last, after)] for before, after in pairs]
        return _replayed(inspector, finding, lineages, is_seed=(x == 0) & (y == 0))

    def with_noise(x: np.ndarray, y: np.ndarray) -> Tensor:
        changed = _replayed(inspector, finding, [[weakened(last, strength)] for strength in x.tolist()], x == 0)
        noise = random_like(to_unit(as_batch(finding.image)) - to_unit(seed))
        return to_bytes(to_unit(changed) + per_image(y) * noise)

    if earlier:
        return Plane(_strength_of(earlier), _strength_of([last]), two_changes, path=[(0, 0), (1, 0), (1, 1)])
    return Plane(_strength_of([last]), Axis("random noise", -1, 1, 100, "%"), with_noise, path=[(0, 0), (1, 0)])


def _replayed(
    inspector: FindingInspector, finding: Finding, lineages: list[list[Mutation]], is_seed: np.ndarray
) -> Tensor:
    """A user's own mutator may have no strength at which it changes nothing, so the seed is put in its place."""
    return torch.where(per_image(is_seed).bool(), inspector.seed(finding), inspector.replay(finding, lineages))


def _is_attack(link: Mutation) -> bool:
    """Whether it asks the model, or has no strength to turn down. Either way, only its direction can be followed."""
    settings = MutatorSettings.members[link.mutator]
    return settings.kind in ("gradient", "query") or not settings.neutral


def _strength_of(links: Sequence[Mutation]) -> Axis:
    title = cause_of(links[0]) if len(links) == 1 else f"the first {len(links)} changes"
    return Axis(title, 0, 1, 100, "%")


def saved_finding(inspector: FindingInspector, finding: Finding) -> str:
    """One HTML file with the network, the cards of its most telling neurons, and the boundary."""
    setup = inspector.setup
    scene = finding_scene(inspector, finding) | {"height": _SAVED_HEIGHT}
    boundary = None
    if finding.seed_id != NO_SEED:
        boundary = finding_boundary(inspector, finding) | {"height": _SAVED_HEIGHT}
    mistake = f"{setup.class_name(finding.label)} read as {setup.class_name(finding.prediction)}"
    values = {
        "title": f"Finding {finding.id}: {mistake}",
        "description": f"Run {inspector.store.id}; {finding.verdict}. {lineage_text(finding.lineage)}",
        "scene": scene,
        "cards": {neuron: card_with_patches(inspector, neuron, finding) for neuron in _most_telling(scene)},
        "boundary": boundary,
    }
    return saved_page(values)


def _most_telling(scene: Scene) -> list[int]:
    layers = [scene["layers"][stage["shown"]] for stage in scene["stages"]]
    return [layer["first"] + channel for layer in layers for channel in layer["channels"][:_SAVED_CARDS]]
