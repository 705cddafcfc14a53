"""Finding out from a model's answers that the labels stand for other classes than they were matched to."""

from collections.abc import Sequence

import numpy as np

from fuzzlens.stats.accuracy import places_in_class
from fuzzlens.stats.paired import chance_of_luck

Moves = dict[int, int]
"""For each class whose images belong to another, that other class."""

_LEAST_GAIN = 0.2  # in the accuracy of the classes that are moved
_LEAST_ACCURACY = 0.45  # of those classes afterwards. Below it, the order is not what is wrong
_MISS_RATE = 0.02  # of the test on fresh images, which a sound order seldom even comes to
_MOST_LABELS = 5000  # the table of labels against answers grows with the square


def moved(truth: np.ndarray, moves: Moves) -> np.ndarray:
    return np.array([moves.get(label, label) for label in truth.tolist()], np.int64)


def confirmed_moves(truth: np.ndarray, answers: np.ndarray, classes: int) -> Moves:
    """The moves, if half of each class's images suggest some, and the other half clearly gains from those."""
    is_fresh = places_in_class(truth) % 2 == 1
    suggested = suggested_moves(truth[~is_fresh], answers[~is_fresh], classes)
    if not suggested or not _clearly_gains(truth[is_fresh], answers[is_fresh], suggested):
        return {}
    # That the order is wrong is now known. All the images say best which one is right.
    return suggested_moves(truth, answers, classes)


def _clearly_gains(truth: np.ndarray, answers: np.ndarray, moves: Moves) -> bool:
    before = answers == truth
    after = answers == moved(truth, moves)
    return chance_of_luck(int((after & ~before).sum()), int((before & ~after).sum())) < _MISS_RATE


def suggested_moves(truth: np.ndarray, answers: np.ndarray, classes: int) -> Moves:
    """The one-to-one reordering that agrees best with the answers, in those of its parts that gain much."""
    labels, rows, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    if len(labels) > _MOST_LABELS:
        return {}
    targets = np.union1d(labels, answers[answers < classes])
    is_answered = answers < classes
    counts = np.zeros((len(labels), len(targets)))
    np.add.at(counts, (rows[is_answered], np.searchsorted(targets, answers[is_answered])), 1)
    own = (np.arange(len(labels)), np.searchsorted(targets, labels))
    # Shares, so that a common class does not outvote a rare one. Staying put is worth a little over one image.
    worth = counts / sizes[:, None]
    worth[own] += np.minimum(1.1 / sizes, _LEAST_GAIN)
    if (worth[own] >= worth.max(axis=1)).all():
        return {}
    from scipy.optimize import linear_sum_assignment  # its import takes a fifth of a sound model's whole check

    best = linear_sum_assignment(worth, maximize=True)
    before = dict(zip(labels.tolist(), counts[own] / sizes, strict=True))
    after = dict(zip(labels.tolist(), counts[best] / sizes, strict=True))
    pairs = zip(labels.tolist(), targets[best[1]].tolist(), strict=True)
    moves = {label: target for label, target in pairs if label != target}

    # Many a sound model takes one class for a relative of which there are no images, so one move alone proves nothing.
    fewest = 1 if len(moves) > max(1, len(labels) / 2) else 2
    kept: Moves = {}
    for chain in _chains(moves):
        accuracy = np.mean([after[label] for label in chain])
        gain = accuracy - np.mean([before[label] for label in chain])
        if len(chain) >= fewest and gain >= _LEAST_GAIN and accuracy >= _LEAST_ACCURACY:
            kept |= {label: moves[label] for label in chain}
    return kept


def _chains(moves: Moves) -> list[list[int]]:
    """The moves that stand or fall together, because each makes room for the one before."""
    left = dict(moves)
    taken = set(moves.values())
    chains = []
    for label in sorted(moves, key=taken.__contains__):  # an open chain is followed from its start
        chain = []
        while label in left:
            chain.append(label)
            label = left.pop(label)
        if chain:
            chains.append(chain)
    return chains


def reordered(names: Sequence[str], moves: Moves) -> list[str]:
    """The class names with each at the place that its class moves to. Those that they displace fill the gaps.

    >>> reordered(["ship", "horse", "frog"], {0: 1, 1: 0})
    ['horse', 'ship', 'frog']
    """
    placed = list(names)
    for chain in _chains(moves):
        placed[chain[0]] = names[moves[chain[-1]]]
    for label, target in moves.items():
        placed[target] = names[label]
    return placed
