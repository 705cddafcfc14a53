"""Where the model looked, and what a finding covers that its run's seeds did not."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzlens.campaign.inspection.inspector import CPU, FindingInspector, as_batch
from fuzzlens.coverage import NeuronSpace, Profile, Tracker
from fuzzlens.errors import ModelError
from fuzzlens.models import Classifier
from fuzzlens.models.devices import default_batch_size
from fuzzlens.models.neurons import neuron_names
from fuzzlens.models.pixels import to_device, to_unit
from fuzzlens.records import Finding, unnest

_LEAST_SIDE = 4  # of a feature map that can still point at something
_PATCH_SHARE = 0.25  # of each side, that occlusion hides at once
_PATCHES_PER_SIDE = 9


@dataclass(frozen=True)
class Attention:
    """Where the model looked: `heat` is `[H, W]` in [0, 1], and `method` says how it was found."""

    heat: np.ndarray
    method: str


@dataclass(frozen=True)
class _FeatureMap:
    """The output of one convolution, `[1, channels, H, W]`."""

    name: str
    values: Tensor


def attention(model: Classifier, image: np.ndarray, target: int) -> Attention:
    """What speaks for the class `target` in a uint8 `[H, W, C]` image.

    The method is Grad-CAM (Selvaraju et al.) at the last convolution that is not tiny, or else input saliency.
    For a black box, or any model that gives no gradient, it is occlusion.
    """
    batch = to_device(image[None], model.device)
    if model.network.black_box or not _has_gradient(model, batch):
        heat, method = _occlusion(model, batch, target), "Occlusion"
    else:
        heat, method = _by_gradient(model, batch, target)
    heat = F.interpolate(heat, image.shape[:2], mode="bilinear")[0, 0]
    heat = heat / heat.max().clamp_min(1e-20)
    return Attention(heat.cpu().numpy(), method)


def _has_gradient(model: Classifier, batch: Tensor) -> bool:
    try:
        model.require_gradient(batch, "Grad-CAM")
    except ModelError:
        return False
    return True


def _occlusion(model: Classifier, batch: Tensor, target: int) -> Tensor:
    """For each pixel, how far the target's log-odds fall on average when a patch over it is hidden, `[1, 1, H, W]`.

    The method is Zeiler and Fergus's. A patch takes the image's median colour, which for a digit is its background.
    """
    _, _, height, width = batch.shape
    masks = _patch_masks(height, width).to(batch.device)
    background = batch.flatten(2).median(2).values[..., None, None]
    occluded = torch.cat([batch, torch.where(masks, background, batch)])
    size = default_batch_size(model.network.shape or batch.shape[1:], model.device)
    logits = torch.cat([model.answer(part) for part in occluded.split(size)])
    others = logits.index_fill(1, torch.tensor([target], device=logits.device), -torch.inf)
    log_odds = logits[:, target] - others.logsumexp(1)
    falls = (log_odds[0] - log_odds[1:]).nan_to_num().view(-1, 1, 1, 1)
    return ((masks * falls).sum(0, keepdim=True) / masks.sum(0, keepdim=True)).relu()


def _patch_masks(height: int, width: int) -> Tensor:
    """Bool `[patches, 1, H, W]`: a grid of patches that overlap and cover the image."""

    def bands(side: int) -> Tensor:
        length = math.ceil(_PATCH_SHARE * side)
        starts = torch.linspace(0, side - length, _PATCHES_PER_SIDE).round()[:, None]
        return (starts <= torch.arange(side)) & (torch.arange(side) < starts + length)

    return (bands(height)[:, None, :, None] & bands(width)[None, :, None, :]).view(-1, 1, height, width)


def _by_gradient(model: Classifier, batch: Tensor, target: int) -> tuple[Tensor, str]:
    """A `[1, 1, h, w]` map of any size, and the name of its method."""
    pixels = to_unit(batch).requires_grad_()
    with torch.enable_grad():
        logits, feature_maps = _logits_and_feature_maps(model, pixels.clone())
        score = logits[0, target]
    feature_map = _last_usable(feature_maps)
    if feature_map is None:
        heat = _gradient(score, pixels).abs().amax(1, keepdim=True)
        method = "Input saliency"
    else:
        channel_weights = _gradient(score, feature_map.values).mean((2, 3), keepdim=True)
        heat = (channel_weights * feature_map.values.detach()).sum(1, keepdim=True).relu()
        method = f"Grad-CAM at {feature_map.name}"
    return heat, method


def _logits_and_feature_maps(model: Classifier, pixels: Tensor) -> tuple[Tensor, list[_FeatureMap]]:
    """Run the model, and keep the output of every convolution in the order in which they ran."""
    feature_maps = []

    def record(name: str, module: nn.Module, inputs: object, output: Tensor) -> Tensor:
        feature_maps.append(_FeatureMap(name, output))
        return output.clone()  # for an in-place activation to overwrite

    with ExitStack() as hooks:
        for name, module in model.network.module.named_modules():
            if isinstance(module, nn.Conv2d):
                hooks.enter_context(module.register_forward_hook(partial(record, name)))
        return model.logits(pixels), feature_maps


def _last_usable(feature_maps: list[_FeatureMap]) -> _FeatureMap | None:
    # The first is left out: a transformer's only convolution cuts the patches, and knows nothing of classes yet.
    for feature_map in reversed(feature_maps[1:]):
        if min(feature_map.values.shape[2:]) >= _LEAST_SIDE and feature_map.values.requires_grad:
            return feature_map
    return None


def _gradient(score: Tensor, values: Tensor) -> Tensor:
    """The gradient of `score` with respect to `values`, which is zero if it does not depend on them."""
    return torch.autograd.grad(score, values, materialize_grads=True)[0]


@dataclass(frozen=True)
class NewCells:
    """The cells of one criterion that a finding hits and no seed did, and the neurons that they belong to."""

    criterion: str
    cells: int
    unit: str
    neurons: list[str]


def novelty(inspector: FindingInspector, finding: Finding) -> list[NewCells]:
    """What the finding adds to the seeds' coverage, for each of the run's criteria whose cells belong to neurons."""
    layers = inspector.model.layers
    names = neuron_names(layers)
    space = NeuronSpace(layers, _stored_profile(inspector), CPU)
    seeds_coverage = inspector.store.constants("baseline")
    reading = inspector.model.read(as_batch(finding.image))
    novelties = []
    for settings in inspector.store.settings.tracked:
        if not settings.cells_per_neuron:
            continue
        criterion = Tracker([settings], space).criteria[settings.spelling]
        criterion.restore(unnest(settings.spelling, seeds_coverage))
        before = criterion.by_neuron()
        new_cells = int(criterion.update(reading, reading.finite))
        after = criterion.by_neuron()
        assert before is not None
        assert after is not None
        risen = (after > before).nonzero().flatten().tolist()
        novelties.append(NewCells(settings.spelling, new_cells, settings.unit, [names[neuron] for neuron in risen]))
    return novelties


def _stored_profile(inspector: FindingInspector) -> Profile | None:
    arrays = inspector.store.constants("profile")
    if not arrays:
        return None
    return Profile(**{name: torch.from_numpy(values) for name, values in arrays.items()})
