"""L∞ attacks that step along the sign of the cross-entropy's gradient."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models.gradients import GRADIENT_PASSES
from fuzzlens.models.transfers import upload
from fuzzlens.mutators.attacks.search import Attempts
from fuzzlens.mutators.base import Mutator, Parameters, Target
from fuzzlens.mutators.geometric import warp
from fuzzlens.mutators.noise import noise
from fuzzlens.settings.attacks import FgsmSettings, MdiimSettings, PgdSettings

_SMALLEST_COPY = 0.9


def _project(x: Tensor, origin: Tensor, eps: Tensor) -> Tensor:
    """The nearest valid image within eps of the origin."""
    return x.clamp(origin - eps, origin + eps).clamp_(0, 1)


class Fgsm(Mutator, settings=FgsmSettings):
    """x + eps·sign(∇) (Goodfellow et al.). With alpha, a random ±alpha step comes first (Tramèr et al.)."""

    def passes(self, rows: np.ndarray) -> np.ndarray:
        return np.full(len(rows), GRADIENT_PASSES)

    def apply(self, x: Tensor, parameters: Parameters, target: Target) -> Tensor:
        alpha = parameters["alpha"]
        x = (x + alpha * noise("normal", parameters["key"], x.shape[1:]).sign()).clamp_(0, 1)
        return x + (parameters["eps"] - alpha) * target.gradient(x, target.labels).sign()


class Iterative(Mutator):
    """An attack with a `steps` parameter, which may differ from image to image."""

    def passes(self, rows: np.ndarray) -> np.ndarray:
        return GRADIENT_PASSES * rows[:, self.column_of("steps")].astype(np.int64)

    @staticmethod
    def rounds(parameters: Parameters, device: torch.device) -> Iterator[Tensor]:
        """The rows that take each step. An image that has had its steps costs no more passes."""
        steps = parameters.host("steps")
        for step in range(int(steps.max())):
            yield upload(np.flatnonzero(steps > step), device)


class Pgd(Iterative, settings=PgdSettings):
    """Projected gradient descent from a uniform random start (Madry et al.), or without one (Kurakin et al.)."""

    settings: PgdSettings

    def passes(self, rows: np.ndarray) -> np.ndarray:
        if self.settings.aim == "least_likely":
            return super().passes(rows) + 1  # to find that class
        return super().passes(rows)

    def apply(self, x: Tensor, parameters: Parameters, target: Target) -> Tensor:
        eps = parameters["eps"]
        step = parameters["step"]
        classes = target.labels
        if self.settings.aim == "least_likely":
            classes = Attempts(x, target).read(x).argmin(1)
            step = -step  # down that class's loss
        start = eps * parameters["start"] * (2 * noise("uniform", parameters["key"], x.shape[1:]) - 1)
        current = (x + start).clamp_(0, 1)
        for rows in self.rounds(parameters, x.device):
            direction = target.gradient(current[rows], classes[rows]).sign()
            current[rows] = _project(current[rows] + step[rows] * direction, x[rows], eps[rows])
        return current


class Mdiim(Iterative, settings=MdiimSettings):
    """The momentum iterative method (Dong et al.) with diverse inputs (Xie et al.)."""

    norm = 1.0  # the order of the norm by which each gradient is scaled before it joins the momentum

    def apply(self, x: Tensor, parameters: Parameters, target: Target) -> Tensor:
        eps = parameters["eps"]
        decay = parameters["decay"]
        prob = parameters["prob"].flatten()
        step_size = eps / parameters["steps"]
        most_steps = int(parameters.host("steps").max())
        chances = noise("uniform", parameters["key"], (most_steps, 4))  # for `diversify`
        current = x.clone()
        momentum = torch.zeros_like(x)
        for step, rows in enumerate(self.rounds(parameters, x.device)):
            with torch.enable_grad():
                source = current[rows].requires_grad_()
                seen = diversify(source, prob[rows], chances[rows, step])
                (gradient,) = torch.autograd.grad(seen, source, target.gradient(seen, target.labels[rows]))
            length = torch.linalg.vector_norm(gradient, self.norm, (1, 2, 3), keepdim=True).clamp_min(1e-30)
            momentum[rows] = decay[rows] * momentum[rows] + gradient / length
            current[rows] = _project(current[rows] + step_size[rows] * momentum[rows].sign(), x[rows], eps[rows])
        return current


def diversify(x: Tensor, prob: Tensor, chances: Tensor) -> Tensor:
    """With probability `prob`, shrink an image to 90–100% and place it anywhere on a black canvas of its old size.

    `chances` is `[batch, 4]`, uniform on [0, 1]: whether, how small, and where across and down.
    """
    whether, size, across, down = chances.unbind(1)
    zoom = 1 / (_SMALLEST_COPY + (1 - _SMALLEST_COPY) * size)
    room = zoom - 1
    zero = torch.zeros_like(zoom)
    shift_x = room * (2 * across - 1)
    shift_y = room * (2 * down - 1)
    matrices = torch.stack([zoom, zero, shift_x, zero, zoom, shift_y], 1).view(-1, 2, 3)
    is_changed = (whether < prob).view(-1, 1, 1, 1)
    return torch.where(is_changed, warp(x, matrices), x)
