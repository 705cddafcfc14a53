"""The first stage of training for photographs. It has no term that reconstructs real images, since that blurs."""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzlens.gan.image_spec import ImageSpec
from fuzzlens.gan.learning import Losses, RealImages, averaging_share, descend, draw_noise, follow, rate_schedule
from fuzzlens.gan.networks import Generator
from fuzzlens.gan.photo_networks import PhotoClassifier, PhotoDiscriminator
from fuzzlens.models.devices import reduced_precision
from fuzzlens.mutators.geometric import warp

_GAN_BATCH = 32  # within a given time, more steps of fewer images learn more
_GENERATOR_RATE = 7e-4
_CRITIC_RATE = 1.4e-3
_CLASSIFIER_RATE = 4e-3
_CLASSIFIER_SHARE = 0.16  # of the stage's steps
_WARM_UP = 0.1  # of the classifier's steps
_AVERAGING = 0.001
_MOST_SHIFT = 0.1  # as a share of the side
_MANY_IMAGES = 20_000


def classifier_steps(steps: int) -> int:
    """How many of the stage's steps, at its start, train the label classifier and not the generator."""
    return int(_CLASSIFIER_SHARE * steps)


def gan_adam(network: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam(network.parameters(), betas=(0.0, 0.99), fused=True)


class Adversary(NamedTuple):
    """A discriminator, in two parts.

    Attributes:
        read: the frozen part, from pixels to feature maps.
        realness: the part that `optimiser` trains, from those maps and the labels to `[batch, scores]` logits.
        weight: how much it counts in the generator's loss.
    """

    read: Callable[[Tensor], list[Tensor]]
    realness: Callable[[Sequence[Tensor], Tensor], Tensor]
    optimiser: torch.optim.Optimizer
    weight: float = 1.0


class PhotoLearning:
    """Trains the label classifier, freezes it, and then trains the generator and the discriminator by the hinge loss.

    Its attributes are those of `Learning`. `precision` names the floating-point type in which the networks compute.
    """

    def __init__(self, canvas: ImageSpec, real: RealImages, precision: str = "float32") -> None:
        self._device = real.images.device
        self.real = real
        self._precision = precision
        self._latest = Generator(canvas).to(self._device)
        self.generator = copy.deepcopy(self._latest).eval()
        self.keeper = PhotoClassifier(canvas).to(self._device).eval()
        self.critic = PhotoDiscriminator(canvas, self.keeper).to(self._device)
        self.networks = nn.ModuleDict(
            {"generator": self.generator, "latest": self._latest, "critic": self.critic, "keeper": self.keeper}
        )
        self.optimisers: dict[str, torch.optim.Optimizer] = {
            "latest": gan_adam(self._latest),
            "critic": gan_adam(self.critic),
            "keeper": torch.optim.AdamW(self.keeper.parameters(), weight_decay=0.05),
        }

    def step(self, rng: np.random.Generator, step: int, steps: int) -> Losses:
        """Train on one batch. This is number `step` of the stage's `steps`."""
        first_steps = classifier_steps(steps)
        if step < first_steps:
            return self._train_classifier(rng, progress=step / first_steps)
        gan_step = step - first_steps
        losses = self.contest(rng, _GAN_BATCH, rate_schedule(gan_step, steps - first_steps))
        self.average(averaging_share(gan_step, least=_AVERAGING))
        return losses

    def _train_classifier(self, rng: np.random.Generator, progress: float) -> Losses:
        real, labels = self.real.sample(rng)
        self.keeper.train()
        with reduced_precision(self._device, self._precision):
            loss = F.cross_entropy(self.keeper(_shifted(real, rng)), labels)
        self.keeper.eval()
        rate_share = min(0.05 + progress / _WARM_UP, 1 - progress)
        descend(self.optimisers["keeper"], loss, _CLASSIFIER_RATE * rate_share)
        return {"keeper": loss}

    def contest(self, rng: np.random.Generator, batch: int, rate_share: float, *others: Adversary) -> Losses:
        """Train the discriminator and any `others` on one batch, and then the generator against them all."""
        real, labels = self.real.sample(rng, batch)
        noise = draw_noise(rng, batch, self._device, self._latest.canvas.noise)
        with reduced_precision(self._device, self._precision):
            fake = self._latest(noise, labels)
        if len(self.real.labels) < _MANY_IMAGES:
            # The discriminator would learn a few images by heart. Both kinds move, so the generator draws no shift.
            real, fake = _shifted(real, rng), _shifted(fake, rng)
        own = Adversary(lambda pixels: self.keeper.read(pixels)[0], self.critic.realness, self.optimisers["critic"])
        rounds = [self._train_adversary(each, real, fake, labels, rate_share) for each in (own, *others)]
        losses = {name: torch.stack([each[name] for each in rounds]).sum() for name in rounds[0]}
        descend(self.optimisers["latest"], losses["realism"], _GENERATOR_RATE * rate_share)
        return losses

    def _train_adversary(
        self, adversary: Adversary, real: Tensor, fake: Tensor, labels: Tensor, rate_share: float
    ) -> Losses:
        """Train one discriminator. Return its loss, and the generator's against it afterwards."""
        with reduced_precision(self._device, self._precision):
            fake_maps = adversary.read(fake)
            with torch.no_grad():
                both = [torch.cat(pair) for pair in zip(adversary.read(real), fake_maps, strict=True)]
            of_real, of_fake = adversary.realness(both, labels.repeat(2)).chunk(2)
        discriminator_loss = F.relu(1 - of_real).mean() + F.relu(1 + of_fake).mean()
        descend(adversary.optimiser, discriminator_loss, _CRITIC_RATE * rate_share)

        # The classifier's opinion of the class is no part of this loss: with it, each class collapses to one image.
        with reduced_precision(self._device, self._precision):
            realism_loss = -adversary.realness(fake_maps, labels).mean()
        return {"discriminator": adversary.weight * discriminator_loss, "realism": adversary.weight * realism_loss}

    def average(self, share: float) -> None:
        """Move the generator that the stage yields this far towards the latest weights."""
        follow(self.generator, self._latest, share)


def _shifted(pixels: Tensor, rng: np.random.Generator) -> Tensor:
    """Each image moved by a random whole number of pixels, which leaves it as sharp as it was."""
    sides = np.array([pixels.shape[3], pixels.shape[2]])
    shifts = np.round(rng.uniform(-_MOST_SHIFT, _MOST_SHIFT, (len(pixels), 2)) * sides) / sides
    matrices = np.tile(np.eye(2, 3, dtype=np.float32), (len(pixels), 1, 1))
    matrices[:, :, 2] = 2 * shifts  # a warp's coordinates run from −1 to 1
    return warp(pixels, torch.from_numpy(matrices).to(pixels.device), "reflect")
