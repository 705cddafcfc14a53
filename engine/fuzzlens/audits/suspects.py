"""Labels that are likely wrong."""

import numpy as np

from fuzzlens.audits.records import Suspect

_MOST_BELIEF = 0.25  # in a suspect's label
_SURE = 0.9


def find_suspects(
    rows: np.ndarray, labels: np.ndarray, of_model: np.ndarray, of_referee: np.ndarray | None
) -> list[Suspect]:
    """The images whose label is least believed, the likeliest first, from `[N, classes]` probabilities.

    The two opinions are averaged, so a label is suspect only if both doubt it. A model that is sure and wrong, as under
    a shortcut, cannot then blame the label.
    """
    opinions = [of_model] if of_referee is None else [of_model, of_referee]
    together = np.mean(opinions, axis=0)
    belief = together[np.arange(len(labels)), labels]
    suggested = together.argmax(1)
    support = together.max(1)
    is_agreed = np.min(opinions, axis=0)[np.arange(len(labels)), suggested] >= _SURE
    # An image in which nobody sees any class is hard, and not mislabelled. So the lead of the other class ranks them.
    order = np.argsort(belief / support.clip(1e-12), kind="stable")
    return [
        Suspect(int(rows[place]), int(suggested[place]), of_referee is not None and bool(is_agreed[place]))
        for place in order
        if belief[place] <= _MOST_BELIEF and support[place] > belief[place]
    ]
