"""The first stage of training, which knows nothing of any model under test: learning to draw the data."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzlens.gan.networks import NOISE, Discriminator, Generator, ImageSpec, LabelClassifier, Recogniser
from fuzzlens.models.pixels import to_unit
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.settings.mutators import MutatorSettings

BATCH = 64
_LIKENESS, _DIVERGENCE = 30, 1.2e-3
Losses = dict[str, Tensor]
_AUGMENTATIONS = ("rotate:-15..15", "translate:-0.1..0.1:-0.1..0.1", "scale:0.8..1.15:0.8..1.15", "noise:0..0.15")


@dataclass(frozen=True)
class RealImages:
    images: Tensor  # uint8 [N, C, H, W] on the device
    labels: np.ndarray

    def sample(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """A batch of pixels and their labels."""
        rows = rng.integers(len(self.labels), size=BATCH)
        on_device = torch.from_numpy(np.stack([rows, self.labels[rows]])).to(self.images.device)
        return to_unit(self.images[on_device[0]]), on_device[1]


def draw_noise(rng: np.random.Generator, count: int, device: torch.device) -> Tensor:
    return torch.from_numpy(rng.standard_normal((count, NOISE), np.float32)).to(device)


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, rate: float) -> None:
    """One step. Only this optimiser's weights get gradients, so the other networks cost no weight gradient."""
    for group in optimiser.param_groups:
        group["lr"] = rate * group.get("pace", 1)
    optimiser.zero_grad()
    loss.backward(inputs=[weight for group in optimiser.param_groups for weight in group["params"]])
    optimiser.step()


def adam(*modules: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam([weight for module in modules for weight in module.parameters()], betas=(0.5, 0.99))


@torch.no_grad()
def follow(average: nn.Module, current: nn.Module, step: int) -> None:
    """A running mean of the weights, which draws more steadily than the latest ones."""
    for slow, fast in zip(average.state_dict().values(), current.state_dict().values(), strict=True):
        slow.lerp_(fast, max(0.005, 10 / (step + 10))) if slow.is_floating_point() else slow.copy_(fast)


def critic_loss(critic: Discriminator, real: Tensor, fake: Tensor, labels: Tensor) -> Tensor:
    """L_D: telling real from fake, plus classifying the real images. Both batches have these labels."""
    realness, classes = critic(torch.cat([real, fake.detach()]), labels.repeat(2))
    of_real, of_fake = realness.chunk(2)
    return F.softplus(-of_real).mean() + F.softplus(of_fake).mean() + F.cross_entropy(classes[: len(real)], labels)


class Learning:
    """Trains the encoder and reconstructor against the discriminator, and the keeper beside them."""

    def __init__(self, canvas: ImageSpec, real: RealImages) -> None:
        device, self._real = real.images.device, real
        self._latest, self.critic = Generator(canvas).to(device), Discriminator(canvas).to(device)
        self.generator, self.keeper = copy.deepcopy(self._latest).eval(), LabelClassifier(canvas).to(device)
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
        self._augmentations = [build_mutator(MutatorSettings.parse(each)) for each in _AUGMENTATIONS]

    def step(self, rng: np.random.Generator, step: int, steps: int) -> Losses:
        ease = min(1, 2.5 * (1 - step / steps))
        real, labels = self._real.sample(rng)
        noise, half = draw_noise(rng, BATCH, real.device), BATCH // 2
        mean, log_variance = self._recogniser(real[:half], labels[:half])
        fake = self._latest(torch.cat([mean + noise[:half] * (log_variance / 2).exp(), noise[half:]]), labels)
        divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2
        likeness = _LIKENESS * (F.mse_loss(fake[:half], real[:half]) + _DIVERGENCE * divergence)
        critic = critic_loss(self.critic, real, fake, labels)
        descend(self.optimisers["critic"], critic, 1.5e-3 * ease)
        realness, classes = self.critic(fake, labels)
        realism, label = F.softplus(-realness).mean(), F.cross_entropy(classes, labels)
        descend(self.optimisers["latest"], realism + 0.3 * label + likeness, 1e-3 * ease)
        follow(self.generator, self._latest, step)
        keeper = F.cross_entropy(self.keeper.train()(self._augment(real, labels, rng)), labels)
        descend(self.optimisers["keeper"], keeper, 2e-3 * ease)
        self.keeper.eval()
        return {"discriminator": critic, "realism": realism, "label": label, "likeness": likeness, "keeper": keeper}

    def _augment(self, x: Tensor, labels: Tensor, rng: np.random.Generator) -> Tensor:
        """Each augmentation on half of the batch, so that the keeper is harder to fool than a plain model."""
        x, target = x.clone(), Target(labels, lambda pixels, _: pixels)
        for mutator in self._augmentations:
            rows = torch.from_numpy(rng.permutation(BATCH)[: BATCH // 2]).to(x.device)
            x[rows] = mutator(x[rows], mutator.draw(len(rows), rng), target)
        return x
