"""Groups of images on which a model does clearly worse than on others of the same classes.

Each kind of group is sought on one half of the images, and stated only if it holds on the other.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.stats import hypergeom

from fuzzlens.audits.records import Tally, WeakGroup
from fuzzlens.models.pixels import LUMA

_SHARES = (0.02, 0.03, 0.045, 0.07, 0.1, 0.15, 0.22, 0.33)  # of the images, that a group at one end of a scale holds
_FEWEST = 5  # of a group's images in each half
_LEAST_SCORE = 2.5  # standard deviations, for a group to be worth a test
_MISS_RATE = 0.03  # for all the groups of an audit together
_LEAST_LOSS = 0.1
_ALIKE = "images that look alike to the referee"
_SAME_GROUP = 0.6  # the share of a group's images that another may hold
_CLUSTERS = 8
_MOST_CLUSTERED = 1000
_NUMERIC_VALUES = 12  # a column of numbers that has more is a scale


@dataclass(frozen=True)
class Candidate:
    description: str
    members: np.ndarray  # bool `[N]`


def looks_of(images: np.ndarray) -> np.ndarray:
    """The brightness, from 0 to 255, and the sharpness of each uint8 `[N, H, W, C]` image, as `[N, 2]`."""
    luma = images @ np.array(LUMA, np.float32) if images.shape[3] == 3 else images[..., 0].astype(np.float32)
    detail = sum(np.square(np.diff(luma, 2, axis=axis)).mean((1, 2)) for axis in (1, 2) if luma.shape[axis] > 2)
    # Sharpness is relative to the contrast, or every dark image would count as blurred.
    return np.stack([luma.mean((1, 2)), np.sqrt(detail) / (luma.std((1, 2)) + 1)], axis=1)


def on_a_scale(values: np.ndarray, lowest: str, highest: str | None) -> Iterator[Candidate]:
    """Groups at either end. In a description, `{limit}` is the value at which the group ends."""
    for description, sign in ((lowest, 1), (highest, -1)):
        for limit in np.unique(np.nanquantile(sign * values, _SHARES, method="lower")) if description else ():
            members = sign * values <= limit
            if members.mean() <= 0.5:
                yield Candidate(str(description).replace("{limit}", f"{sign * limit:.4g}"), members)


def by_looks(looks: np.ndarray, file_sizes: np.ndarray | None) -> dict[str, list[Candidate]]:
    brightness = "images with a mean brightness of {} {{limit}} of 255"
    kinds = {
        "brightness": on_a_scale(
            looks[:, 0].round(), "dark " + brightness.format("at most"), "bright " + brightness.format("at least")
        ),
        "sharpness": on_a_scale(looks[:, 1], "the most blurred images", "the images with the most fine detail"),
    }
    if file_sizes is not None:
        size = "files with a shorter side of {} {{limit}} pixels"
        kinds["size"] = on_a_scale(
            file_sizes.min(1), "small " + size.format("at most"), "large " + size.format("at least")
        )
    return {kind: list(candidates) for kind, candidates in kinds.items()}


def by_columns(columns: Mapping[str, np.ndarray]) -> dict[str, list[Candidate]]:
    import pandas as pd

    kinds = {}
    for name, cells in columns.items():
        values, counts = np.unique(cells, return_counts=True)
        numbers = pd.to_numeric(pd.Series(cells), errors="coerce").to_numpy(float)
        if len(values) > _NUMERIC_VALUES and np.isfinite(numbers[cells != ""]).all():
            ends = (f"images whose {name} is {end} {{limit}}" for end in ("at most", "at least"))
            kinds[f"column {name}"] = list(on_a_scale(numbers, *ends))
        else:
            common = values[counts >= 2 * _FEWEST].tolist()
            kinds[f"column {name}"] = [
                Candidate(f"images whose {name} is {value or 'empty'}", cells == value) for value in common
            ]
    return kinds


def by_likeness(features: np.ndarray, is_searched_mistake: np.ndarray) -> dict[str, list[Candidate]]:
    """The images most like each cluster of mistakes, in `[N, features]`."""
    centred = features - features.mean(0)
    directions = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-9)
    mistakes = directions[is_searched_mistake][:_MOST_CLUSTERED]
    if len(mistakes) < _FEWEST:
        return {}
    clusters = fcluster(linkage(mistakes, "ward"), min(_CLUSTERS, len(mistakes) // _FEWEST), "maxclust")
    candidates: list[Candidate] = []
    for cluster in np.unique(clusters):
        likeness = directions @ mistakes[clusters == cluster].mean(0)
        candidates += on_a_scale(-likeness, _ALIKE, None)
    return {"likeness": candidates}


@dataclass(frozen=True)
class _Half:
    """One half of the images, which `is_in` marks: their classes, numbered from 0, and which are mistakes."""

    is_in: np.ndarray
    classes: np.ndarray
    is_wrong: np.ndarray

    def _counts(self, candidate: Candidate) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """By class, the images, the mistakes and the members; and the members that are mistakes."""
        classes = self.classes[self.is_in]
        members = candidate.members[self.is_in]
        is_wrong = self.is_wrong[self.is_in]
        images, wrong, drawn = (np.bincount(classes, weights).astype(int) for weights in (None, is_wrong, members))
        return images.clip(1), wrong, drawn, int((members & is_wrong).sum())

    def score(self, candidate: Candidate) -> float:
        """By how many standard deviations the group has more mistakes than as many images of its classes would."""
        images, wrong, drawn, found = self._counts(candidate)
        rates = wrong / images
        variance = (drawn * rates * (1 - rates) * (1 - drawn / images)).sum()
        return float((found - drawn @ rates) / np.sqrt(variance + 1)) if drawn.sum() >= _FEWEST else 0

    def p_value(self, candidate: Candidate) -> float:
        """The chance of so many mistakes if those of each class fell on its images by lot."""
        images, wrong, drawn, found = self._counts(candidate)
        by_class = [
            hypergeom.pmf(np.arange(n + 1), total, k, n) for total, k, n in zip(images, wrong, drawn, strict=True)
        ]
        return float(reduce(np.convolve, by_class)[found:].sum())


def find_groups(
    kinds: Mapping[str, list[Candidate]],
    rows: np.ndarray,
    labels: np.ndarray,
    is_wrong: np.ndarray,
    is_for_search: np.ndarray,
) -> list[WeakGroup]:
    """The best group of each kind, if it holds on the other half. The one with the most excess mistakes is first."""
    _, classes = np.unique(labels, return_inverse=True)
    search, proof = (_Half(is_in, classes, is_wrong) for is_in in (is_for_search, ~is_for_search))
    if not proof.is_in.any():
        return []
    best = [max(candidates, key=search.score) for candidates in kinds.values() if candidates]
    tested = [candidate for candidate in best if search.score(candidate) >= _LEAST_SCORE]
    groups = []
    for candidate in tested:
        members = candidate.members
        if proof.p_value(candidate) >= _MISS_RATE / len(tested):
            continue
        others = np.bincount(classes, ~members)
        accuracies = np.bincount(classes, ~members & ~is_wrong) / others.clip(1)
        comparable = classes[members][others[classes[members]] > 0]
        right = Tally(int((members & ~is_wrong).sum()), int(members.sum()))
        expected = float(accuracies[comparable].mean())
        if expected - right.share.value >= _LEAST_LOSS:
            groups.append(WeakGroup(candidate.description, rows[members].tolist(), right, expected))
    groups.sort(key=lambda group: group.right.hits - group.expected * group.right.images)
    distinct: list[WeakGroup] = []
    # Of two that are much the same images, "dark" says more than "alike".
    for group in sorted(groups, key=lambda group: group.description == _ALIKE):
        if all(np.isin(group.rows, other.rows).mean() < _SAME_GROUP for other in distinct):
            distinct.append(group)
    return [group for group in groups if any(group is kept for kept in distinct)]
