"""How a scorecard changes an image. The run and its pictures both come here, so the pictures are what was tested."""

import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators.severity import apply_condition
from fuzzlens.sweep.store import SweepSetup


def image_keys(random_seed: int, rows: Sequence[int]) -> np.ndarray:
    """A random number for each row of the data. It does not depend on the batch, or on the order of the rows."""
    return np.array([np.random.SeedSequence([random_seed, row]).generate_state(1)[0] for row in rows], np.int64)


def at_severities(
    images: Tensor, keys: np.ndarray, condition: str, severities: Sequence[int], fill: str, tables: str = "rising"
) -> Tensor:
    """Each of the uint8 `[N, C, H, W]` images at each severity, as `[N × severities, C, H, W]`, image by image.

    An image has the same noise and direction at every severity, so its curve shows the strength alone.
    """
    copies = len(severities)
    own_keys = keys + zlib.crc32(condition.encode())  # each condition draws noise of its own
    return apply_condition(
        condition,
        images.repeat_interleave(copies, dim=0),
        np.tile(severities, len(images)),
        np.repeat(own_keys, copies),
        fill,
        tables,
    )


def redrawn(
    images: np.ndarray,
    rows: Sequence[int],
    random_seed: int,
    condition: str,
    severities: Sequence[int],
    setup: SweepSetup,
) -> np.ndarray:
    """The stored `[N, H, W, C]` images of these rows as a run changed them, as `[N, severities, H, W, C]`."""
    on_host = to_device(images, torch.device("cpu"))
    changed = at_severities(on_host, image_keys(random_seed, rows), condition, severities, setup.fill, setup.tables)
    return to_host(changed).reshape(len(images), len(severities), *images.shape[1:])
