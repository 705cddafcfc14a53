"""The first stage of training, which knows nothing of any model under test: learning to draw the data."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzlens.gan.image_spec import NOISE, ImageSpec
from fuzzlens.gan.networks import AnyDiscriminator, Discriminator, Generator, LabelClassifier, Recogniser
from fuzzlens.models.pixels import to_unit
from fuzzlens.models.transfers import upload
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.settings.mutators import MutatorSettings

BATCH = 64
_GENERATOR_RATE = 1e-3
_CRITIC_RATE = 1.5e-3
_CLASSIFIER_RATE = 2e-3
_LABEL_WEIGHT = 0.3
_LIKENESS_WEIGHT = 30
_DIVERGENCE_WEIGHT = 1.2e-3
_AUGMENTATIONS = ("rotate:-15..15", "translate:-0.1..0.1:-0.1..0.1", "scale:0.8..1.15:0.8..1.15", "noise:0..0.15")

Losses = dict[str, Tensor]
"""The terms of one step's losses, by the names that a run stores and charts."""


@dataclass(frozen=True)
class RealImages:
    """The training data: uint8 `[N, C, H, W]` images on the device, and their labels on the host."""

    images: Tensor
    labels: np.ndarray

    def sample(self, rng: np.random.Generator, count: int = BATCH) -> tuple[Tensor, Tensor]:
        """A random batch of pixels in [0, 1], and their labels."""
        host_rows = rng.integers(len(self.labels), size=count)
        host_labels = self.labels[host_rows]
        rows, labels = torch.from_numpy(np.stack([host_rows, host_labels])).to(self.images.device)  # one transfer
        return to_unit(self.images[rows]), labels


def draw_noise(rng: np.random.Generator, count: int, device: torch.device, length: int = NOISE) -> Tensor:
    """Standard normal noise, `[count, length]`. It is drawn on the host, so it is the same on every device."""
    return upload(rng.standard_normal((count, length), np.float32), device)


def rate_schedule(step: int, steps: int) -> float:
    """The share of its learning rate that a step uses: all for 60% of a stage, then falling evenly to none."""
    return min(1, 2.5 * (1 - step / steps))


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, rate: float) -> None:
    """Take one step down `loss`. A group of weights with a `pace` moves at that share of `rate`."""
    weights = []
    for group in optimiser.param_groups:
        group["lr"] = rate * group.get("pace", 1)
        weights += group["params"]
    optimiser.zero_grad()
    loss.backward(inputs=weights)  # the other networks in the loss then cost no weight gradients
    optimiser.step()


def adam(*modules: nn.Module) -> torch.optim.Optimizer:
    weights = [weight for module in modules for weight in module.parameters()]
    return torch.optim.Adam(weights, betas=(0.5, 0.99))


def averaging_share(step: int, least: float = 0.005) -> float:
    """The latest weights' share of their running mean. It is large at first, to forget the initial weights soon."""
    return max(least, 10 / (step + 10))


@torch.no_grad()
def follow(average: nn.Module, current: nn.Module, share: float) -> None:
    """Update `average`, a running mean of `current`'s weights, which draws more steadily than the latest ones."""
    for averaged, latest in zip(average.state_dict().values(), current.state_dict().values(), strict=True):
        if averaged.is_floating_point():
            averaged.lerp_(latest, share)
        else:
            averaged.copy_(latest)


def critic_loss(critic: AnyDiscriminator, real: Tensor, fake: Tensor, labels: Tensor) -> Tensor:
    """The paper's L_D: telling real from fake, plus classifying the real images. Both batches have these labels."""
    realness, class_logits = critic(torch.cat([real, fake.detach()]), labels.repeat(2))
    realness_of_real, realness_of_fake = realness.chunk(2)
    adversarial_loss = F.softplus(-realness_of_real).mean() + F.softplus(realness_of_fake).mean()
    return adversarial_loss + F.cross_entropy(class_logits[: len(real)], labels)


class Learning:
    """Trains the encoder and reconstructor against the discriminator, and the label classifier beside them.

    Attributes:
        generator: the running mean of the weights under training, which is what the stage yields.
        critic: the discriminator.
        keeper: the label classifier.
        networks, optimisers: all that a checkpoint stores, under these keys.
    """

    def __init__(self, canvas: ImageSpec, real: RealImages) -> None:
        device = real.images.device
        self._real = real
        self._latest = Generator(canvas).to(device)
        self.generator = copy.deepcopy(self._latest).eval()
        self.critic = Discriminator(canvas).to(device)
        self.keeper = LabelClassifier(canvas).to(device)
        self._recogniser = Recogniser(canvas).to(device)
        self.networks = nn.ModuleDict(
            {
                "generator": self.generator,
                "latest": self._latest,
                "critic": self.critic,
                "keeper": self.keeper,
                "recogniser": self._recogniser,
            }
        )
        self.optimisers = {
            "latest": adam(self._latest, self._recogniser),
            "critic": adam(self.critic),
            "keeper": adam(self.keeper),
        }
        self._augmentations = [build_mutator(MutatorSettings.parse(spelling)) for spelling in _AUGMENTATIONS]

    def step(self, rng: np.random.Generator, step: int, steps: int) -> Losses:
        """Train each network on one batch. This is number `step` of the stage's `steps`."""
        rate_share = rate_schedule(step, steps)
        real, labels = self._real.sample(rng)
        fake, likeness_loss = self._generate(real, labels, rng)

        discriminator_loss = critic_loss(self.critic, real, fake, labels)
        descend(self.optimisers["critic"], discriminator_loss, _CRITIC_RATE * rate_share)

        realness, class_logits = self.critic(fake, labels)
        realism_loss = F.softplus(-realness).mean()
        label_loss = F.cross_entropy(class_logits, labels)
        generator_loss = realism_loss + _LABEL_WEIGHT * label_loss + likeness_loss
        descend(self.optimisers["latest"], generator_loss, _GENERATOR_RATE * rate_share)
        follow(self.generator, self._latest, averaging_share(step))

        self.keeper.train()
        classifier_loss = F.cross_entropy(self.keeper(self._augment(real, labels, rng)), labels)
        descend(self.optimisers["keeper"], classifier_loss, _CLASSIFIER_RATE * rate_share)
        self.keeper.eval()

        return {
            "discriminator": discriminator_loss,
            "realism": realism_loss,
            "label": label_loss,
            "likeness": likeness_loss,
            "keeper": classifier_loss,
        }

    def _generate(self, real: Tensor, labels: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """A batch of fake images, and the variational autoencoder's loss on the first half of them.

        That half reconstructs real images, which keeps the generator from collapsing. The other comes from pure noise.
        """
        noise = draw_noise(rng, len(real), real.device)
        half = len(real) // 2
        originals = real[:half]
        mean, log_variance = self._recogniser(originals, labels[:half])
        recognised_noise = mean + noise[:half] * (log_variance / 2).exp()
        fake = self._latest(torch.cat([recognised_noise, noise[half:]]), labels)
        kl_divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2
        reconstruction_error = F.mse_loss(fake[:half], originals)
        return fake, _LIKENESS_WEIGHT * (reconstruction_error + _DIVERGENCE_WEIGHT * kl_divergence)

    def _augment(self, pixels: Tensor, labels: Tensor, rng: np.random.Generator) -> Tensor:
        """The batch with each augmentation on a random half of it, which makes the label classifier harder to fool."""
        augmented = pixels.clone()
        half = len(pixels) // 2
        unused_target = Target(labels, gradient=lambda x, _: x)  # only an attack reads its target
        for mutator in self._augmentations:
            chosen = torch.from_numpy(rng.permutation(len(pixels))[:half]).to(pixels.device)
            # Training pixels are never rounded to 8 bits, as `Mutator.mutate` would round them.
            augmented[chosen] = mutator(augmented[chosen], mutator.draw(half, rng), unused_target)
        return augmented
