"""The images of a repair: those that it trains on, and those that it is judged on. None is in both."""

from collections.abc import Sequence

import numpy as np

from fuzzlens.campaign.store import CampaignStore
from fuzzlens.data import ImageSet
from fuzzlens.errors import DataError
from fuzzlens.loading.trained_on import fingerprints
from fuzzlens.messages import Fix
from fuzzlens.progress import ProgressCallback
from fuzzlens.repair.sources import Source
from fuzzlens.scorecards.store import ScorecardStore

_HELD_OUT_OF_ONE_SET = 3  # one image in so many
_FEWEST_IMAGES = 4
_READ_AT_ONCE = 64


def split_one_set(data: ImageSet, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on and the rows to hold out, for data that must serve as both. Each class is split alike."""
    assert data.labels is not None
    shuffled = rng.permutation(len(data))
    by_class = shuffled[data.labels[shuffled].argsort(kind="stable")]
    is_held_out = np.arange(len(data)) % _HELD_OUT_OF_ONE_SET == _HELD_OUT_OF_ONE_SET - 1
    return by_class[~is_held_out], by_class[is_held_out]


def unseen_first(rows: np.ndarray, stores: Sequence[Source], rng: np.random.Generator) -> np.ndarray:
    """The rows in a random order, except that those come last on which the runs found what is to be repaired."""
    seen: set[int] = set()
    for store in stores:
        if isinstance(store, ScorecardStore):
            for answers in store.answers(store.last_step()):
                seen.update(answers.rows.tolist())
        elif isinstance(store, CampaignStore):
            seen.update(finding.seed_id for finding in store.findings.select())
    shuffled = rng.permutation(rows)
    return shuffled[np.isin(shuffled, list(seen)).argsort(kind="stable")]


def training_fingerprints(training: ImageSet, on_progress: ProgressCallback) -> set[bytes]:
    found = set()
    for count, fingerprint in enumerate(fingerprints(training, np.arange(len(training)))):
        found.add(fingerprint)
        if count % _READ_AT_ONCE == 0:
            on_progress("Reading the training images", count / len(training))
    return found


def without_copies(
    trained_on: set[bytes], test: ImageSet, test_rows: np.ndarray, limit: int, on_progress: ProgressCallback
) -> tuple[np.ndarray, int]:
    """The first `limit` of the test rows whose images are not `trained_on`, and how many were passed over."""
    kept = []
    copies = 0
    for row, fingerprint in zip(test_rows, fingerprints(test, test_rows), strict=True):
        if fingerprint in trained_on:
            copies += 1
        else:
            kept.append(row)
        if len(kept) == limit:
            return np.array(kept), copies
        if (len(kept) + copies) % _READ_AT_ONCE == 0:
            on_progress("Reading the held-out images", len(kept) / min(limit, len(test_rows)))
    if len(kept) < _FEWEST_IMAGES:
        raise DataError(
            f"Only {len(kept)} of the images of {test.name} are not trained on, which is too few to judge a repair.",
            Fix("give training data that is apart from the data that was tested", "data"),
            Fix("test more images"),
        )
    return np.array(kept), copies
