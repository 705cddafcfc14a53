"""Where the model looked, which neurons moved, and what a finding covers that its run's seeds did not."""

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzlens.coverage import NeuronSpace, Profile, Tracker
from fuzzlens.inspection.inspector import CPU, FindingInspector
from fuzzlens.models import Classifier
from fuzzlens.models.neurons import neuron_names, spans
from fuzzlens.models.pixels import to_device, to_unit
from fuzzlens.records import Finding, unnest

_LEAST_SIDE = 4  # of a feature map that can still point at something


@dataclass(frozen=True)
class Attention:
    """`heat` is `[H, W]` in [0, 1]."""

    heat: np.ndarray
    method: str


def attention(model: Classifier, image: np.ndarray, target: int) -> Attention:
    """Grad-CAM (Selvaraju et al.) at the last convolution that is not tiny; input saliency if there is none such."""
    pixels, maps = to_unit(to_device(image[None], model.device)), []
    model.require_gradient(pixels.mul(255).byte(), "A map of where the model looks")
    convolutions = {part: name for name, part in model.network.module.named_modules() if isinstance(part, nn.Conv2d)}

    def keep(module: nn.Module, inputs: object, output: Tensor) -> Tensor:
        maps.append((convolutions[module], output))  # type: ignore[index]
        return output.clone()  # for an in-place activation to overwrite

    with torch.enable_grad(), ExitStack() as hooks:
        for part in convolutions:
            hooks.enter_context(part.register_forward_hook(keep))
        score = model.logits(pixels.requires_grad_().clone())[0, target]
        # A transformer's only convolution cuts the patches, and knows nothing of classes yet.
        usable = [each for each in maps[1:] if min(each[1].shape[2:]) >= _LEAST_SIDE and each[1].requires_grad]
        name, features = usable[-1] if usable else ("", pixels)
        gradient = torch.autograd.grad(score, features, materialize_grads=True)[0]
    heat = (gradient.mean((2, 3), keepdim=True) * features.detach()).sum(1, keepdim=True).relu()
    if not name:
        heat = gradient.abs().amax(1, keepdim=True)
    heat = F.interpolate(heat, image.shape[:2], mode="bilinear")[0, 0]
    return Attention(
        (heat / heat.max().clamp_min(1e-20)).cpu().numpy(), f"Grad-CAM at {name}" if name else "Input saliency"
    )


@dataclass(frozen=True)
class Movement:
    """`layers`: each one's change, as a share of its length on the seed. `neurons`: name, before and after, by how
    far they moved for their layer."""

    layers: dict[str, float]
    neurons: list[tuple[str, float, float]]


def movement(inspector: FindingInspector, finding: Finding, limit: int = 6) -> Movement:
    layers = inspector.model.layers
    before, after = inspector.model.read(
        torch.cat([inspector.seed(finding), to_device(finding.image[None], CPU)])
    ).neurons
    change, names = after - before, neuron_names(layers)
    shares = [float(change[span].norm() / before[span].norm().clamp_min(1e-9)) for span in spans(layers)]
    ranked = (change.abs() / NeuronSpace(layers, None, CPU).spread(before[None])[0]).argsort(descending=True)
    neurons = [(names[each], float(before[each]), float(after[each])) for each in ranked[:limit].tolist()]
    return Movement({layer.name: share for layer, share in zip(layers, shares, strict=True)}, neurons)


@dataclass(frozen=True)
class Novelty:
    """The cells that a finding hits and no seed did, and the neurons that they belong to."""

    criterion: str
    cells: int
    unit: str
    neurons: list[str]


def novelty(inspector: FindingInspector, finding: Finding) -> list[Novelty]:
    criteria = [each for each in inspector.store.settings.tracked if each.cells_per_neuron]
    stored, baseline = inspector.store.constants("profile"), inspector.store.constants("baseline")
    profile = Profile(**{name: torch.from_numpy(values) for name, values in stored.items()}) if stored else None
    reading, names = inspector.model.read(to_device(finding.image[None], CPU)), neuron_names(inspector.model.layers)
    found = []
    for each in criteria:
        criterion = Tracker([each], NeuronSpace(inspector.model.layers, profile, CPU)).criteria[each.spelling]
        criterion.restore(unnest(each.spelling, baseline))
        before = criterion.by_neuron()
        cells, after = int(criterion.update(reading, reading.finite)), criterion.by_neuron()
        risen = (after > before).nonzero().flatten().tolist()  # type: ignore[operator]
        found.append(Novelty(each.spelling, cells, each.unit, [names[neuron] for neuron in risen]))
    return found
