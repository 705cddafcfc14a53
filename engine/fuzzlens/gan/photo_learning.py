"""The first stage of training for photographs. It has no term that reconstructs real images, since that blurs."""

import copy
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzlens.gan.augmentation import augment, draw_augmentations
from fuzzlens.gan.deep_networks import wide_discriminator
from fuzzlens.gan.image_spec import ImageSpec
from fuzzlens.gan.learning import Losses, RealImages, averaging_share, descend, draw_noise, follow, rate_schedule
from fuzzlens.gan.networks import Generator
from fuzzlens.gan.photo_networks import PhotoClassifier, PhotoDiscriminator
from fuzzlens.gan.recorded_step import RecordedStep
from fuzzlens.models.devices import reduced_precision

# On a CPU, more steps of fewer images learn more within a given time. Deep networks are for a GPU, which needs more.
_GAN_BATCHES = {"photo": 32, "deep": 128}
_GENERATOR_RATE = 7e-4
_CRITIC_RATE = 1.4e-3
_CLASSIFIER_RATE = 4e-3
_CLASSIFIER_SHARE = 0.16  # of the stage's steps
_WARM_UP = 0.1  # of the classifier's steps
_AVERAGING = 0.001
_WIDE_SHARE = 0.5  # of the adversarial loss, for the wide discriminator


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
        self._batch = _GAN_BATCHES[canvas.architecture]
        self._latest = Generator(canvas).to(self._device)
        self.generator = copy.deepcopy(self._latest).eval()
        self.keeper = PhotoClassifier(canvas).to(self._device).eval()
        self.critic = PhotoDiscriminator(canvas, self.keeper).to(self._device)
        self.networks = nn.ModuleDict(
            {"generator": self.generator, "latest": self._latest, "critic": self.critic, "keeper": self.keeper}
        )
        critic_weights = list(self.critic.parameters())
        self._wide_critic = None
        if canvas.architecture == "deep":
            self._wide_critic = wide_discriminator(canvas).to(self._device)
            self.networks["wide critic"] = self._wide_critic
            critic_weights += self._wide_critic.parameters()

        recordable: dict[str, Any] = {"fused": True, "capturable": self._device.type == "cuda"}
        self.optimisers: dict[str, torch.optim.Optimizer] = {
            "latest": torch.optim.Adam(self._latest.parameters(), betas=(0.0, 0.99), **recordable),
            "critic": torch.optim.Adam(critic_weights, betas=(0.0, 0.99), **recordable),
            "keeper": torch.optim.AdamW(self.keeper.parameters(), weight_decay=0.05, **recordable),
        }
        self._classifier_step = RecordedStep(self._train_classifier, self._device)
        self._gan_step = RecordedStep(self._train_gan, self._device)

    def step(self, rng: np.random.Generator, step: int, steps: int) -> Losses:
        """Train on one batch. This is number `step` of the stage's `steps`."""
        first_steps = classifier_steps(steps)
        amounts = draw_augmentations(rng, 2 * self._batch, self._device)
        if step < first_steps:
            progress = step / first_steps
            rate_share = min(0.05 + progress / _WARM_UP, 1 - progress)
            return self._classifier_step(*self._real.sample(rng, 2 * self._batch), amounts, rate_share)
        gan_step = step - first_steps
        real, labels = self._real.sample(rng, self._batch)
        noise = draw_noise(rng, self._batch, self._device, self._latest.canvas.noise)
        rate_share = rate_schedule(gan_step, steps - first_steps)
        return self._gan_step(real, labels, noise, amounts, rate_share, averaging_share(gan_step, _AVERAGING))

    def _train_classifier(self, real: Tensor, labels: Tensor, amounts: Tensor, rate_share: Tensor | float) -> Losses:
        augmented = augment(real, amounts)
        self.keeper.train()
        with reduced_precision(self._device, self._precision):
            loss = F.cross_entropy(self.keeper(augmented), labels)
        self.keeper.eval()
        descend(self.optimisers["keeper"], loss, _CLASSIFIER_RATE * rate_share)
        return {"keeper": loss}

    def _train_gan(
        self,
        real: Tensor,
        labels: Tensor,
        noise: Tensor,
        amounts: Tensor,
        rate_share: Tensor | float,
        averaging: Tensor | float,
    ) -> Losses:
        real_amounts, fake_amounts = amounts.chunk(2)
        with reduced_precision(self._device, self._precision):
            fake_maps, _ = self.keeper.read(augment(self._latest(noise, labels), fake_amounts))
            with torch.no_grad():
                real_maps, _ = self.keeper.read(augment(real, real_amounts))
                both = [torch.cat(pair) for pair in zip(real_maps, fake_maps, strict=True)]
            of_real, of_fake = self._realness(both, labels.repeat(2)).chunk(2)
        discriminator_loss = self._weighted_mean(F.relu(1 - of_real) + F.relu(1 + of_fake))
        descend(self.optimisers["critic"], discriminator_loss, _CRITIC_RATE * rate_share)

        # The classifier's opinion of the class is no part of this loss: with it, each class collapses to one image.
        with reduced_precision(self._device, self._precision):
            realism_loss = -self._weighted_mean(self._realness(fake_maps, labels))
        descend(self.optimisers["latest"], realism_loss, _GENERATOR_RATE * rate_share)
        follow(self.generator, self._latest, averaging)
        return {"discriminator": discriminator_loss, "realism": realism_loss}

    def _realness(self, maps: list[Tensor], labels: Tensor) -> Tensor:
        """A column of logits for each of the discriminator's heads, and last for the wide one, if there is one."""
        realness = self.critic.realness(maps, labels)
        if self._wide_critic is None:
            return realness
        return torch.cat([realness, self._wide_critic(maps[0], labels)], dim=1)

    def _weighted_mean(self, losses: Tensor) -> Tensor:
        """The mean of losses that have the columns of `_realness`."""
        if self._wide_critic is None:
            return losses.mean()
        return losses[:, :-1].mean().lerp(losses[:, -1].mean(), _WIDE_SHARE)
