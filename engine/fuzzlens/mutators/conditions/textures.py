"""Random patterns that are slow to make. Each is made once, and an image's key picks a window of it.

Stored findings depend on them, so they come from NumPy's legacy generator, which never changes.
"""

from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.models.transfers import upload
from fuzzlens.mutators.noise import chances

_MARGIN = 256  # how much larger than an image its sheet is, on each axis


def windows(sheets: Tensor, chosen: np.ndarray, keys: np.ndarray, height: int, width: int) -> Tensor:
    """For each key, a `[C, height, width]` window of its chosen one of the `[sheets, C, H, W]`."""
    all_windows = sheets.unfold(2, height, 1).unfold(3, width, 1)
    down, across = chances(keys, 2)
    places = np.stack([chosen, down * all_windows.shape[2], across * all_windows.shape[3]]).astype(np.int64)
    sheet, top, left = upload(places, sheets.device)
    return all_windows[sheet, :, top, left]


@lru_cache(maxsize=4)
def glass_offsets(steps: tuple[tuple[int, int, float], ...], height: int, width: int, device: torch.device) -> Tensor:
    """How far down and across each pixel's source lies, `[steps, 2, H, W]`.

    A step is a reach, a count of rounds, and the share of the way that is gone.
    """
    shape = (height + _MARGIN, width + _MARGIN)
    scattered = {(reach, rounds): _scatter(shape, reach, rounds) for reach, rounds in {step[:2] for step in steps}}
    dither = np.random.RandomState(1).uniform(size=(2, *shape))  # so that a share of one pixel moves that share of them
    sheets = [np.floor(spread * scattered[reach, rounds] + dither) for reach, rounds, spread in steps]
    return upload(np.array(sheets, np.int32), device)


def _scatter(shape: tuple[int, int], reach: int, rounds: int) -> np.ndarray:
    rng = np.random.RandomState(0)
    places = np.indices(shape).reshape(2, -1)
    offsets = np.zeros_like(places)
    for _ in range(rounds):
        moves = _scatter_once(shape, reach, rng)
        offsets = moves + offsets[:, np.ravel_multi_index(places + moves, shape, mode="wrap")]
    return offsets.reshape(2, *shape)


def _scatter_once(shape: tuple[int, int], reach: int, rng: np.random.RandomState) -> np.ndarray:
    """The `[2, pixels]` offsets of one round, in which each pixel, from the last to the first, copies a neighbour."""
    places = np.indices(shape).reshape(2, -1)
    moves = rng.randint(-reach, reach, places.shape, np.int64)
    down, across = moves
    neighbour = np.ravel_multi_index(places + moves, shape, mode="wrap")
    # A later neighbour has had its turn, and so passes on what it copied.
    copies_a_copy = (down > 0) | ((down == 0) & (across > 0))
    offsets = moves.copy()
    pending = np.flatnonzero(copies_a_copy)
    sources = neighbour[pending]
    while len(pending):
        offsets[:, pending] += moves[:, sources]
        goes_on = copies_a_copy[sources]
        pending = pending[goes_on]
        sources = neighbour[sources[goes_on]]
    return offsets


@lru_cache(maxsize=4)
def snowflakes(steps: tuple[tuple[float, ...], ...], height: int, width: int, device: torch.device) -> Tensor:
    """Still flakes on black, `[steps, 1, H, W]`. A step is a mean, a spread, a size and a threshold."""
    shape = (height + _MARGIN, width + _MARGIN)
    sheets = []
    for mean, spread, size, threshold in steps:
        coarse_shape = [round(side / max(size, 1)) for side in shape]
        coarse = torch.from_numpy(np.random.RandomState(0).normal(mean, spread, (1, 1, *coarse_shape)))
        field = F.interpolate(coarse, shape, mode="bilinear", align_corners=True)
        sheets.append(torch.where(field < threshold, 0, field.clamp_max(1)))
    return torch.cat(sheets).float().to(device)


_FROST_SIDE = 768  # of the pattern, as a 224 px image sees it
_FRONDS = 2000
_BARBS_PER_PIXEL = 0.3  # along a frond's stem


@lru_cache(maxsize=4)
def frost_sheet(zoom: float, height: int, width: int, device: torch.device) -> Tensor:
    """Frost of mean 0 and, at a `zoom` of 1, standard deviation 1, as `[1, 1, H, W]`."""
    side = max(1, round(_FROST_SIDE * zoom))
    pattern = torch.from_numpy(_frost_pattern())[None, None]
    resized = F.interpolate(pattern, (side, side), mode="bilinear", antialias=True)[0, 0].numpy()
    return upload(np.pad(resized, ((0, height), (0, width)), "wrap"), device)[None, None]


@lru_cache(maxsize=1)
def _frost_pattern() -> np.ndarray:
    """Feathery crystals on an uneven, grainy haze. Its opposite edges join."""
    rng = np.random.RandomState(0)
    points = np.concatenate([_frond(rng) for _ in range(_FRONDS)])
    rows = np.floor(points.imag).astype(np.int64) % _FROST_SIDE
    columns = np.floor(points.real).astype(np.int64) % _FROST_SIDE
    hits = np.bincount(rows * _FROST_SIDE + columns, minlength=_FROST_SIDE**2).reshape(_FROST_SIDE, _FROST_SIDE)
    crystals = 1 - np.exp(-0.5 * hits)

    def haze(sigma: float) -> np.ndarray:
        return _softened(rng.standard_normal(hits.shape), sigma)

    relief = crystals - np.roll(crystals, (2, 1), axis=(0, 1))  # lit from one side
    pattern = _softened(crystals, 0.5) + 0.5 * _softened(relief, 0.7) + 0.85 * haze(35) + 0.2 * haze(0.6)
    return pattern / pattern.std()


def _frond(rng: np.random.RandomState) -> np.ndarray:
    """The points of one crystal, as complex numbers: a curved stem, with barbs that shorten towards its tip."""
    length = rng.uniform(20, 90)
    root = complex(*rng.uniform(0, _FROST_SIDE, 2))
    along = np.linspace(0, 1, int(2 * length))  # two points to a pixel
    headings = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.5) * along
    stem = root + np.cumsum(np.exp(1j * headings)) / 2

    joints = rng.randint(len(stem), size=int(2 * _BARBS_PER_PIXEL * length))
    barb_headings = headings[joints] + rng.choice([-0.8, 0.8], len(joints))
    barb_lengths = 0.25 * length * (1.1 - along[joints]) * rng.uniform(0.5, 1, len(joints))
    distances = np.arange(0, barb_lengths.max(), 0.7)
    barbs = stem[joints, None] + distances * np.exp(1j * barb_headings[:, None])
    return np.concatenate([stem, barbs[distances < barb_lengths[:, None]]])


def _softened(pattern: np.ndarray, sigma: float) -> np.ndarray:
    """The square pattern under a Gaussian blur that wraps around, at mean 0 and standard deviation 1."""
    response = np.exp(-2 * (np.pi * sigma * np.fft.fftfreq(len(pattern))) ** 2)
    blurred = np.fft.ifft2(np.fft.fft2(pattern) * response * response[:, None]).real
    return (blurred - blurred.mean()) / blurred.std()
