"""The first stage of training for photographs. It has no term that reconstructs real images, since that blurs."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzlens.gan.image_spec import ImageSpec
from fuzzlens.gan.learning import Losses, RealImages, descend, draw_noise, follow, rate_schedule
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


class PhotoLearning:
    """Trains the label classifier, freezes it, and then trains the generator and the discriminator by the hinge loss.

    Its attributes are those of `Learning`. `precision` names the floating-point type in which the networks compute.
    """

    def __init__(self, canvas: ImageSpec, real: RealImages, precision: str = "float32") -> None:
        self._device = real.images.device
        self._real = real
        self._precision = precision
        self._latest = Generator(canvas).to(self._device)
        self.generator = copy.deepcopy(self._latest).eval()
        self.keeper = PhotoClassifier(canvas).to(self._device).eval()
        self.critic = PhotoDiscriminator(canvas, self.keeper).to(self._device)
        self.networks = nn.ModuleDict(
            {"generator": self.generator, "latest": self._latest, "critic": self.critic, "keeper": self.keeper}
        )
        self.optimisers: dict[str, torch.optim.Optimizer] = {
            "latest": torch.optim.Adam(self._latest.parameters(), betas=(0.0, 0.99), fused=True),
            "critic": torch.optim.Adam(self.critic.parameters(), betas=(0.0, 0.99), fused=True),
            "keeper": torch.optim.AdamW(self.keeper.parameters(), weight_decay=0.05),
        }

    def step(self, rng: np.random.Generator, step: int, steps: int) -> Losses:
        """Train on one batch. This is number `step` of the stage's `steps`."""
        first_steps = classifier_steps(steps)
        if step < first_steps:
            return self._train_classifier(rng, progress=step / first_steps)
        return self._train_gan(rng, step - first_steps, steps - first_steps)

    def _train_classifier(self, rng: np.random.Generator, progress: float) -> Losses:
        real, labels = self._real.sample(rng)
        self.keeper.train()
        with reduced_precision(self._device, self._precision):
            loss = F.cross_entropy(self.keeper(_shifted(real, rng)), labels)
        self.keeper.eval()
        rate_share = min(0.05 + progress / _WARM_UP, 1 - progress)
        descend(self.optimisers["keeper"], loss, _CLASSIFIER_RATE * rate_share)
        return {"keeper": loss}

    def _train_gan(self, rng: np.random.Generator, step: int, steps: int) -> Losses:
        rate_share = rate_schedule(step, steps)
        real, labels = self._real.sample(rng, _GAN_BATCH)
        noise = draw_noise(rng, _GAN_BATCH, self._device, self._latest.canvas.noise)
        with reduced_precision(self._device, self._precision):
            fake = self._latest(noise, labels)
        if len(self._real.labels) < _MANY_IMAGES:
            # The discriminator would learn a few images by heart. Both kinds move, so the generator draws no shift.
            real, fake = _shifted(real, rng), _shifted(fake, rng)
        with reduced_precision(self._device, self._precision):
            fake_maps, _ = self.keeper.read(fake)
            with torch.no_grad():
                real_maps, _ = self.keeper.read(real)
                both = [torch.cat(pair) for pair in zip(real_maps, fake_maps, strict=True)]
            of_real, of_fake = self.critic.realness(both, labels.repeat(2)).chunk(2)
        discriminator_loss = F.relu(1 - of_real).mean() + F.relu(1 + of_fake).mean()
        descend(self.optimisers["critic"], discriminator_loss, _CRITIC_RATE * rate_share)

        # The classifier's opinion of the class is no part of this loss: with it, each class collapses to one image.
        with reduced_precision(self._device, self._precision):
            realism_loss = -self.critic.realness(fake_maps, labels).mean()
        descend(self.optimisers["latest"], realism_loss, _GENERATOR_RATE * rate_share)
        follow(self.generator, self._latest, step, least_share=_AVERAGING)
        return {"discriminator": discriminator_loss, "realism": realism_loss}


def _shifted(pixels: Tensor, rng: np.random.Generator) -> Tensor:
    """Each image moved by a random whole number of pixels, which leaves it as sharp as it was."""
    sides = np.array([pixels.shape[3], pixels.shape[2]])
    shifts = np.round(rng.uniform(-_MOST_SHIFT, _MOST_SHIFT, (len(pixels), 2)) * sides) / sides
    matrices = np.tile(np.eye(2, 3, dtype=np.float32), (len(pixels), 1, 1))
    matrices[:, :, 2] = 2 * shifts  # a warp's coordinates run from −1 to 1
    return warp(pixels, torch.from_numpy(matrices).to(pixels.device), "reflect")
