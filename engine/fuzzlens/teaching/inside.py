"""A lesson's model from the inside: its network, its neurons' cards, and its boundary around one image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from fuzzlens.inside.boundary import Axis, Plane, attack_plane, boundary_map, nearest_mistake
from fuzzlens.inside.cards import UsualRange, card, locate
from fuzzlens.inside.culprits import TracedPair
from fuzzlens.inside.scene import Naming, Scene, lone_scene, pair_scene
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.teaching.attacks import attack
from fuzzlens.teaching.lesson_model import LessonModel, Slider
from fuzzlens.text import plural

TITLES = {"seed": "Original", "changed": "Changed"}


def lesson_scene(lesson: LessonModel, original: np.ndarray, changed: np.ndarray, label: int | None) -> Scene:
    """The original alone, until it is changed."""
    naming = Naming(lesson.class_names, label)
    with lesson.lock:
        if np.array_equal(original, changed):
            scene = lone_scene(lesson.model, original, naming)
        else:
            scene = pair_scene(TracedPair(lesson.model, original, changed), naming)
    return scene | {"titles": TITLES}


def lesson_card(lesson: LessonModel, neuron: int, original: np.ndarray, changed: np.ndarray) -> dict[str, Any]:
    """The range is that of the training images, and the lesson's own images cover it."""
    shown = {"seed": original} if np.array_equal(original, changed) else {"seed": original, "changed": changed}
    values = lesson.read(to_device(np.stack(list(shown.values())), lesson.model.device)).neurons[:, neuron]
    with lesson.lock:
        patches = lesson.exemplars.plain(*locate(lesson.model.layers, neuron))
    usual_values = lesson.training_neurons[:, neuron].numpy()
    source = plural(len(usual_values), "training image" if lesson.settings.profile_source else "image")
    usual = UsualRange.of(usual_values, source)
    plain = card(
        lesson.model.layers,
        neuron,
        usual,
        values=usual_values,
        covered=usual.counts(lesson.reading.neurons[:, neuron].numpy()) > 0,
        covered_by=plural(len(lesson.images), "test image"),
        marks=dict(zip(shown, values.tolist(), strict=True)),
    )
    return plain | {"patches": patches, "patchesFrom": source}


@dataclass(frozen=True)
class Neighbourhood:
    """A map of the answers around an image, and the `changed` image at the end of its path."""

    boundary: dict[str, Any]
    changed: np.ndarray


def around_attack(lesson: LessonModel, row: int, eps: float) -> Neighbourhood:
    """The plane of a PGD attack on one of the lesson's images, and of noise as strong."""
    original = lesson.images[row]
    changed = attack(lesson, row, "PGD", eps).image
    return Neighbourhood(_map(lesson, row, attack_plane(lesson.model, original, changed, "the attack")), changed)


def around_changes(lesson: LessonModel, row: int, across: Slider, up: Slider) -> Neighbourhood:
    """The plane of two sliders. Its path leads to the nearest mistake, if there is one."""

    def images(x: np.ndarray, y: np.ndarray) -> Tensor:
        return lesson.slid(lesson.images[row], int(lesson.labels[row]), {across: x, up: y})

    start = (across.neutral, up.neutral)
    plane = Plane(Axis(across.title, across.low, across.high), Axis(up.title, up.low, up.high), images, [start])
    boundary = _map(lesson, row, plane)
    end = nearest_mistake(plane, boundary)
    if end is None:
        return Neighbourhood(boundary, lesson.images[row])
    changed = to_host(images(np.array(end[:1]), np.array(end[1:])))[0]
    return Neighbourhood(boundary | {"path": [start, end]}, changed)


def _map(lesson: LessonModel, row: int, plane: Plane) -> dict[str, Any]:
    naming = Naming(lesson.class_names, int(lesson.labels[row]))
    with lesson.lock:
        return boundary_map(lesson.model, plane, lesson.images.shape[1:], naming) | {"titles": TITLES}
