"""The network view as plain data, which `assets/web/network` draws.

A scene holds several passes through the same layers, by name: the `seed`, the `changed` image and, if some neurons
carry a mistake, the changed image with them `restored`, `silenced`, or with as many `random` ones restored.
"""

import base64
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.inside.culprits import Culprits, TracedPair, support
from fuzzlens.inside.stages import POINT, fold
from fuzzlens.inside.tracing import Edit, Trace, hidden_layers, trace, trace_with_gradients
from fuzzlens.models import Classifier
from fuzzlens.models.neurons import spans
from fuzzlens.pictures import amplified_difference, data_url, is_photograph
from fuzzlens.records import Arrays
from fuzzlens.text import class_name

Scene = dict[str, Any]

MAPS_SHOWN = 16  # of each layer
UNITS_SHOWN = 120  # of each dense layer
WHITE = 4096  # the 16-bit level at the top of a map's scale, which leaves room for values far beyond it
_MAX_SIDE = 56  # larger maps are averaged down to this
_PORTRAIT_MAPS = 6
_PORTRAIT_SIDE = 28
_PICTURE_SIDE = 256
_OUTLIERS = 0.005  # the share of a map at either end that does not stretch its scale
_ANSWERS_SHOWN = 3


@dataclass(frozen=True)
class Naming:
    """What the classes are called, and which is right, if that is known."""

    class_names: Sequence[str]
    label: int | None


def lone_scene(model: Classifier, image: np.ndarray, naming: Naming) -> Scene:
    """One image from pixels to answer. Each layer shows first the neurons that the answer rests on most."""
    traced = trace_with_gradients(model, image, lambda logits: -logits.topk(2).values.diff()[0])
    layers = [layer.plain({"seed": layer.of(traced)}) for layer in _shown_layers(model, [traced], support(traced))]
    return _scene({"seed": traced}, layers, naming)


def portrait(model: Classifier, image: np.ndarray, naming: Naming) -> Arrays:
    """A few small maps of each layer, as JSON, which a run stores so that Live can draw them with no model."""
    traced = trace(model, image)
    contrasts = [output.flatten(1).std(1) if output[0].numel() > 1 else output.flatten() for output in traced.outputs]
    shown = _shown_layers(model, [traced], contrasts, _PORTRAIT_MAPS, _PORTRAIT_SIDE)
    scene = _scene({"seed": traced}, [layer.plain({"seed": layer.of(traced)}) for layer in shown], naming)
    scene["images"]["seed"] = data_url(image, 4 * _PORTRAIT_SIDE)
    return {"json": np.frombuffer(json.dumps(scene).encode(), np.uint8)}


def pair_scene(pair: TracedPair, naming: Naming) -> Scene:
    """A seed and its changed copy. Each layer shows first the neurons whose change did the answer most harm."""
    model = pair.model
    passes = {"seed": pair.seed, "changed": pair.changed}
    shown = _shown_layers(model, list(passes.values()), pair.blame)
    maps = [{name: layer.of(traced) for name, traced in passes.items()} for layer in shown]
    changes = [{"changed": _relative_change(pair.seed, pair.changed, layer.index)} for layer in shown]
    culprits = pair.culprits()
    if culprits:
        for name, edit in _proofs(pair, culprits).items():
            edited = trace(model, pair.changed.image, edit)
            for layer in shown[culprits.layer :]:  # the earlier ones are as in the changed image
                maps[layer.index][name] = layer.of(edited)
                changes[layer.index][name] = _relative_change(pair.seed, edited, layer.index)
            passes[name] = replace(edited, outputs=[])  # a large model's would take 50 MB each
    layers = [layer.plain(maps[layer.index]) | {"change": changes[layer.index]} for layer in shown]
    scene = _scene(passes, layers, naming)
    difference, gain = amplified_difference(pair.changed.image, pair.seed.image)
    seed, changed = (torch.tensor(traced.image).float() for traced in (pair.seed, pair.changed))
    scene["images"] |= {"changed": _url(pair.changed.image), "difference": _url(difference)}
    scene |= {"gain": gain, "change": _share_of_spread(changed - seed, seed)}
    if culprits:
        scene["culprits"] = asdict(culprits)
        for stage in scene["stages"]:
            if culprits.layer in stage["layers"]:
                stage["shown"] = culprits.layer
    return scene


def _proofs(pair: TracedPair, culprits: Culprits) -> dict[str, Edit]:
    others = np.setdiff1d(np.arange(pair.model.layers[culprits.layer].width), culprits.channels)
    drawn = np.random.default_rng(0).choice(others, len(culprits.channels), replace=False)
    return {
        "restored": pair.restoring(culprits.layer, culprits.channels),
        "silenced": Edit(culprits.layer, culprits.channels),
        "random": pair.restoring(culprits.layer, drawn.tolist()),
    }


def _scene(passes: dict[str, Trace], layers: list[dict[str, Any]], naming: Naming) -> Scene:
    seed = passes["seed"]
    stages = fold([layer["name"] for layer in layers], seed.shapes[: len(layers)])
    return {
        "stages": [asdict(stage) for stage in stages],
        "layers": layers,
        "white": WHITE,
        "smooth": is_photograph(seed.image.shape),
        "images": {"seed": _url(seed.image)},
        "answers": {name: _answers(traced.reading.logits[0], naming) for name, traced in passes.items()},
    }


def _url(image: np.ndarray) -> str:
    return data_url(image, _PICTURE_SIDE)


def _answers(logits: Tensor, naming: Naming) -> list[dict[str, Any]]:
    """The likeliest classes, and always the label. A model that gives NaN or infinity has no answer."""
    if not logits.isfinite().all():
        return [{"name": "no answer", "share": 0, "tone": "wrong"}]
    shares = logits.softmax(0)
    numbers = shares.argsort(descending=True, stable=True)[:_ANSWERS_SHOWN].tolist()
    if naming.label is not None and naming.label not in numbers:
        numbers[-1] = naming.label

    def tone(number: int) -> str:
        if number == naming.label:
            return "right"
        return "wrong" if number == numbers[0] and naming.label is not None else "plain"

    return [
        {"name": class_name(number, naming.class_names), "share": float(shares[number]), "tone": tone(number)}
        for number in numbers
    ]


def _relative_change(seed: Trace, changed: Trace, layer: int) -> float:
    return _share_of_spread(changed.outputs[layer] - seed.outputs[layer], seed.outputs[layer])


def _share_of_spread(change: Tensor, values: Tensor) -> float:
    """The length of a change, as a share of the length of the values about their mean."""
    spread = (values - values.mean()).norm()
    return float((change.norm() / spread).nan_to_num(0, 0, 0))


@dataclass(frozen=True)
class _ShownLayer:
    """The channels of a layer that are drawn, and the values at which each one's colours begin and end."""

    index: int
    facts: dict[str, Any]
    channels: list[int]
    low: Tensor
    high: Tensor
    side: int

    def of(self, traced: Trace) -> Tensor:
        """Those channels of one pass, on their scales."""
        span = (self.high - self.low).clamp_min(1e-9)
        return (_shrunk(traced.map_of(self.index)[self.channels], self.side) - self.low) / span

    def plain(self, passes: dict[str, Tensor]) -> dict[str, Any]:
        size = list(passes["seed"].shape[1:])
        return {**self.facts, "size": size, "maps": {name: encoded(maps) for name, maps in passes.items()}}


def _shown_layers(
    model: Classifier, traces: list[Trace], weights: list[Tensor], maps: int = MAPS_SHOWN, side: int = _MAX_SIDE
) -> list[_ShownLayer]:
    """Each hidden layer, with the channels that have the largest `weights`."""
    shapes = traces[0].shapes
    shown = []
    for index, span in enumerate(spans(model.layers)[: hidden_layers(model, shapes)]):
        layer = model.layers[index]
        weight = weights[index].nan_to_num(0, 0, 0)
        is_dense = shapes[index] == POINT
        ranked = weight.argsort(descending=True, stable=True)[: UNITS_SHOWN if is_dense else maps]
        channels = ranked.tolist()
        values = torch.cat([_shrunk(traced.map_of(index)[channels], side).flatten(1) for traced in traces], 1)
        # A dense unit has only one value, so it shares its scale with its layer.
        values = values.view(1, -1) if is_dense else values
        low, high = values.nan_to_num(0, 0, 0).quantile(torch.tensor([_OUTLIERS, 1 - _OUTLIERS]), dim=1)
        facts = {
            "name": layer.name,
            "width": layer.width,
            "first": span.start,
            "shape": list(shapes[index]),
            "channels": channels,
        }
        shown.append(_ShownLayer(index, facts, channels, low.view(-1, 1, 1), high.view(-1, 1, 1), side))
    return shown


def _shrunk(maps: Tensor, side: int) -> Tensor:
    height, width = maps.shape[1:]
    factor = max(height, width) / side
    if factor <= 1:
        return maps
    return F.adaptive_avg_pool2d(maps, (max(1, round(height / factor)), max(1, round(width / factor))))


def encoded(maps: Tensor) -> str:
    """Values on a scale from 0 to 1, as base64 of little-endian 16-bit levels."""
    levels = (maps * WHITE).nan_to_num(0).round().clamp(-(2**15), 2**15 - 1)
    return base64.b64encode(levels.cpu().numpy().astype("<i2").tobytes()).decode()
