"""Near-copies of training images: re-encoded, resized, slightly cropped or brightened.

Tiny grey versions suggest a few training images for each image. Each is then laid over it, and compared on the pixels.
"""

from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.audits.reading import Work
from fuzzlens.data.image_set import Stream
from fuzzlens.models.pixels import grey, to_device, to_unit

_SIDE = 40  # of the grey copies that are compared
_SKETCH_SIDE = 8
_MIDDLE = 0.76  # the share of a training image's side that is compared, as a crop may have lost the rest
_CANDIDATES = 6
_LEAST_SKETCH_LIKENESS = 0.9
_ALIGNING_STEPS = 5
_MOST_MISMATCH = 0.06  # of the fine detail, as one minus a correlation
_MOST_RATIO = 0.1  # of the mismatch of the runners-up: handwritten ones are all alike, and none is a copy
_SAME = 1e-4  # a mismatch that needs no comparison with others
_AT_ONCE = 256
# Where the middle of a training image may lie in a copy, as a zoom and a shift across and down.
_GUESSES = torch.tensor(
    [(1, 0, 0), (0.92, 0, 0)] + [(1.09, 0.07 * x, 0.07 * y) for x, y in product((-1, 0, 1), repeat=2)]
)


def grey_copies(images: np.ndarray | Stream) -> Work[Tensor]:
    """Small, slightly blurred versions, as uint8 `[N, 1, side, side]`. The blur hides how an image was resized."""
    copies = []
    side = min(_SIDE, max(images.shape[1:3]))
    blur = torch.tensor([0.25, 0.5, 0.25]).outer(torch.tensor([0.25, 0.5, 0.25]))[None, None]
    for start in range(0, len(images), _AT_ONCE):
        pixels = grey(to_unit(to_device(images[start : start + _AT_ONCE], torch.device("cpu"))))
        small = F.interpolate(pixels, (side, side), mode="bilinear", antialias=True)
        copies.append((255 * F.conv2d(F.pad(small, (1, 1, 1, 1), "replicate"), blur)).round().to(torch.uint8))
        yield
    return torch.cat(copies)


def _middle(pixels: Tensor, poses: Tensor, side: int) -> Tensor:
    """The middle of each image, `side` pixels wide, under its pose: `[N, 4]` zooms and shifts, across and down."""
    places = _MIDDLE * torch.linspace(-1, 1, side)
    zoom_across, zoom_down, across, down = poses[..., None, None].unbind(1)
    grid = torch.stack(torch.broadcast_tensors(zoom_across * places + across, zoom_down * places[:, None] + down), 3)
    return F.grid_sample(pixels, grid, mode="bilinear", padding_mode="border", align_corners=False)


def _as_poses(guesses: Tensor) -> Tensor:
    return guesses[:, [0, 0, 1, 2]]


def _standard(values: Tensor) -> Tensor:
    """Each image as a vector of mean 0 and length 1, which no change of brightness or contrast moves."""
    flat = values.flatten(1)
    return F.normalize(flat - flat.mean(1, keepdim=True), dim=1)


def _sketches(copies: Tensor, guess: Tensor) -> Tensor:
    poses = _as_poses(guess[None]).expand(len(copies), -1)
    return _standard(F.avg_pool2d(_middle(copies.float(), poses, 2 * _SKETCH_SIDE), 2))


def _mismatch(copies: Tensor, originals: Tensor, poses: Tensor) -> Tensor:
    """For each pair, how much of the fine detail differs once they are aligned, by Lucas and Kanade's method."""
    side = round(_MIDDLE * copies.shape[-1])
    pixels = copies.float()
    original = _middle(originals.float(), _as_poses(_GUESSES[:1]).expand(len(copies), -1), side)
    target = _standard(original)
    places = _MIDDLE * torch.linspace(-1, 1, side)
    down, across = torch.gradient(target.view(-1, side, side), spacing=float(places[1] - places[0]), dim=(1, 2))
    slopes = torch.stack([across * places, down * places[:, None], across, down], dim=1).flatten(2)
    steps = torch.linalg.solve(slopes @ slopes.mT + 1e-3 * torch.eye(4), slopes)
    for _ in range(_ALIGNING_STEPS):
        poses = poses + (steps @ (target - _standard(_middle(pixels, poses, side)))[..., None])[..., 0]

    def detail(values: Tensor) -> Tensor:
        return _standard(values - F.avg_pool2d(values, 5, 1, 2, count_include_pad=False))

    mismatch = 1 - (detail(_middle(pixels, poses, side)) * detail(original)).sum(1)
    is_slight = ((poses - _as_poses(_GUESSES[:1])).abs() < 0.25).all(1)
    return mismatch.clamp_min(0).where(is_slight, 1)


def find_copies(copies: Tensor, training: Tensor) -> Work[list[tuple[int, int]]]:
    """The number of each image that is a near-copy, with that of its training image, the closest pair first."""
    sketches = torch.cat([_sketches(part, _GUESSES[0]) for part in training.split(16 * _AT_ONCE)])
    count = min(_CANDIDATES, len(training))
    found = []
    for start in range(0, len(copies), _AT_ONCE):
        batch = copies[start : start + _AT_ONCE]
        guessed = torch.stack([_sketches(batch, guess) for guess in _GUESSES], dim=1)
        likenesses = guessed[:, 0] @ sketches.T
        for other_guess in guessed.unbind(1)[1:]:
            torch.maximum(likenesses, other_guess @ sketches.T, out=likenesses)
        best, candidates = likenesses.topk(count)
        numbers = (best[:, 0] >= _LEAST_SKETCH_LIKENESS).nonzero()[:, 0]
        if len(numbers):
            candidates = candidates[numbers]
            guesses = (sketches[candidates] @ guessed[numbers].mT).argmax(2).flatten()
            pairs = batch[numbers].repeat_interleave(count, 0), training[candidates.flatten()]
            mismatches, order = _mismatch(*pairs, _as_poses(_GUESSES[guesses])).view(-1, count).sort(1)
            originals = candidates.gather(1, order)[:, 0]
            for number, original, row in zip(numbers.tolist(), originals.tolist(), mismatches.tolist(), strict=True):
                if _is_copy(row):
                    found.append((row[0], start + number, original))
        yield
    return [(number, original) for _, number, original in sorted(found)]


def _is_copy(mismatches: list[float]) -> bool:
    """From an image's mismatches with its candidates, in rising order. Several may be copies of one another."""
    best = mismatches[0]
    runner_up = mismatches[len(mismatches) // 2] if len(mismatches) > 1 else 1
    return best < _SAME or (best <= _MOST_MISMATCH and best <= _MOST_RATIO * runner_up)
