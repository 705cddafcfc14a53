"""The account of a model: how images are prepared for it, which output is taken, and which layers are read."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from torch import nn

from fuzzlens.data.folders import FileStream
from fuzzlens.data.image_set import Stream
from fuzzlens.messages import Fix, Message
from fuzzlens.models.black_boxes.graphs import GraphModel
from fuzzlens.models.network import Network, Origin
from fuzzlens.models.output_choice import describe_parts
from fuzzlens.models.outputs import OutputKind
from fuzzlens.models.preprocessing import resizing_of_arrays
from fuzzlens.models.trials import TrialResult
from fuzzlens.records import Fact, Layer
from fuzzlens.settings.model_options import NORMALISATIONS, Normalisation
from fuzzlens.text import join_truncated, plural

_ORIGINS = {
    Origin.ASSUMED: "assumed",
    Origin.ARCHITECTURE: "assumed from the architecture",
    Origin.PUBLISHED: "as published",
    Origin.INHERITED: "as for the model under test",
    Origin.SAVED: "from the checkpoint",
    Origin.GIVEN: "given",
}
_NOUNS = {"size": "size", "crop": "crop", "interpolation": "interpolation", "normalise": "normalisation"}
_MOST_UNMEASURED_SHARE = 0.25  # of a model's weights, before that is a warning


def describe_input(network: Network, sample: np.ndarray | Stream) -> list[Fact]:
    """How images like those of `sample`, which is `[N, H, W, C]`, are prepared, and where each choice came from."""
    _, own_height, own_width, own_channels = sample.shape
    channels, height, width = network.shape or (own_channels, own_height, own_width)
    colours = "grey" if channels == 1 else "colour"
    origin = _origin(network, "size")
    if network.origin("size") == Origin.ASSUMED and (height, width) == (own_height, own_width):
        origin = "assumed from the images"
    facts = [Fact("Size", f"The model is given {height}×{width} images in {colours} ({origin}).")]

    resizing = _resizing(network, sample, height, width)
    facts.append(Fact("Crop", resizing or "The images have that size already, so none is resized or cropped."))
    facts.append(Fact("Normalisation", f"{_normalising(network.normalisation)} ({_origin(network, 'normalise')})."))
    if channels == 3 and (network.channel_order == "bgr" or network.is_chosen("channels")):
        order = network.channel_order.upper()
        facts.append(Fact("Channels", f"The colours are in the order {order} ({_origin(network, 'channels')})."))
    facts += [Fact("Size", note, doubtful=True) for note in network.notes]
    return facts + _doubt_about_assumptions(network, is_resized=bool(resizing))


def _origin(network: Network, setting: str) -> str:
    if network.black_box and network.origin(setting) == Origin.SAVED:
        return "from the file"
    return _ORIGINS[network.origin(setting)]


def _resizing(network: Network, sample: np.ndarray | Stream, height: int, width: int) -> str | None:
    """How an image of another size gets the model's. None if there is no such image."""
    if sample.shape[1:3] != (height, width):  # they keep their own size, and are resized in the model's pass
        crop, interpolation = resizing_of_arrays(network, *sample.shape[1:3])
        cropping = _cropping(*crop or ("squash", 1))
        crop_origin = _origin(network, "crop") if crop else "assumed"
        origin = "assumed"
        if interpolation:
            is_exact = interpolation == network.interpolation
            origin = _origin(network, "interpolation") if is_exact else f"for {network.interpolation}"
        return f"Each image is {cropping} ({crop_origin}), with {interpolation or 'bilinear'} interpolation ({origin})."
    if not isinstance(sample, FileStream) or all(shape[:2] == (height, width) for shape in sample.files.shapes):
        return None
    framing = sample.framing
    return (
        f"A file of another size is {_cropping(framing.mode, framing.crop)} ({_origin(network, 'crop')}), "
        f"with {framing.interpolation} interpolation ({_origin(network, 'interpolation')})."
    )


def _cropping(mode: str, share: float) -> str:
    scaling = {"center": "scaled to cover the frame", "squash": "stretched", "border": "scaled and padded"}[mode]
    if share > 1:
        return f"scaled to {100 / share:.4g}% of the frame and padded"
    if share < 1:
        return f"{scaling} and cropped to its central {100 * share:.4g}%"
    return f"{scaling} and cropped at its ends" if mode == "center" else f"{scaling} to the frame"


def _normalising(normalisation: Normalisation | None) -> str:
    if normalisation in (None, NORMALISATIONS["none"]):
        return "Pixels run from 0 to 1, and are not normalised"
    assert normalisation is not None
    mean, std = (", ".join(f"{value:.4g}" for value in values) for values in normalisation)
    return f"Pixels are normalised with mean {mean} and standard deviation {std}"


def _doubt_about_assumptions(network: Network, *, is_resized: bool) -> list[Fact]:
    """A warning about the choices that nothing confirms, where another would give the model other images."""
    matter = ["size", "crop", "interpolation"] if is_resized and not network.notes else []
    if network.origin("size") == Origin.PUBLISHED:
        matter = []
    # An export seldom includes its normalisation, where a user's own code often does.
    if network.origin("normalise") == Origin.ARCHITECTURE or isinstance(network.module, GraphModel):
        matter.append("normalise")
    assumed = [setting for setting in matter if network.origin(setting) <= Origin.ARCHITECTURE]
    if assumed in ([], ["interpolation"]):
        return []
    nouns = ", ".join(_NOUNS[setting] for setting in assumed)
    first, *others = assumed
    text = Message(
        f"Nothing says how the images of {network.name} were prepared in training, so this is assumed: {nouns}. "
        "Compare it with your validation transform.",
        Fix(f"where that differs, give its {_NOUNS[first]}", first),
        *(Fix(f"its {_NOUNS[setting]}", setting) for setting in others),
    )
    return [Fact("Preprocessing", text, doubtful=True)]


def describe_output(network: Network, trial: TrialResult) -> list[Fact]:
    choice = trial.output
    width = choice.widths[choice.key]
    source = f"Its output {choice.key}" if choice.key else "Its output"
    if width == 1:
        meaning = "one probability" if trial.scores.kind is OutputKind.PROBABILITIES else "one logit"
        meaning += ", that of the second of two classes"
    else:
        meaning = f"the {trial.scores.kind} of {plural(width, 'class')}"
    how_known = "given" if network.origin("output_kind") == Origin.GIVEN else "found by trial"
    text = f"{source} is {meaning} ({how_known})."
    others = {key: other for key, other in choice.widths.items() if key != choice.key}
    if others:
        text += f" Not used: {describe_parts(others)}."
    if ending := trial.scores.ending:
        text += f" Attacks and margins use the logits behind its {ending.name}."
    if trial.reads_alone:
        text += " Its answers depend on the rest of a batch, so each image is read alone."
    facts = [Fact("Output", text)]
    if choice.is_guess:
        text = Message(
            f"{network.name} returns several things, and {describe_parts({choice.key: width})} is taken for its class "
            f"scores. The others are {describe_parts(others)}.",
            Fix("to confirm the choice, name it", "output", choice.key),
        )
        facts.append(Fact("Output", text, doubtful=True))
    if trial.scores.is_guess and width > 1:
        text = Message(
            f"The scores of {network.name} stayed between 0 and 1 and do not add up to 1, so they count as logits.",
            Fix("confirm that", "output_kind", "logits"),
            Fix("say that they are the probabilities of one choice", "output_kind", "probabilities"),
        )
        facts.append(Fact("Output", text, doubtful=True))
    elif trial.scores.is_guess:
        text = Message(
            f"The one output of {network.name} stayed between 0 and 1, so it is taken for a probability.",
            Fix("confirm that", "output_kind", "probabilities"),
            Fix("say that it is a logit", "output_kind", "logits"),
        )
        facts.append(Fact("Output", text, doubtful=True))
    return facts


def describe_layers(
    module: nn.Module, convention: str, layers: Sequence[Layer], all_layers: Sequence[Layer], measured: Collection[str]
) -> list[Fact]:
    """Which layers are read, and which modules with weights are not. `measured` names the modules that are."""
    neurons = plural(sum(layer.width for layer in layers), "neuron")
    text = f"{neurons} are read in {plural(len(layers), 'layer')} ({convention}): "
    text += f"{join_truncated([layer.name for layer in layers], 8)}."
    left_out = [layer.name for layer in all_layers if layer not in layers]
    if left_out:
        text += f" Your choice of layers leaves out {join_truncated(left_out, 8)}."
    return [Fact("Layers", text), *_describe_unmeasured(module, measured)]


def _describe_unmeasured(module: nn.Module, measured: Collection[str]) -> list[Fact]:
    sizes = Counter[str]()
    with_neurons = set()  # a normalisation has only vectors, which rescale the neurons of another module
    for name, weight in module.named_parameters():
        parents = [name.rsplit(".", depth)[0] for depth in range(1, name.count(".") + 1)]
        if "" not in measured and not any(parent in measured for parent in parents):
            sizes[_owner(module, name)] += weight.numel()
            if weight.ndim > 1:
                with_neurons.add(_owner(module, name))
    sizes = Counter({name: size for name, size in sizes.items() if name in with_neurons})
    if not sizes:
        return []
    share = sizes.total() / sum(weight.numel() for weight in module.parameters())
    names = [name for name, _ in sizes.most_common()]
    facts = [Fact("Unmeasured", f"These have weights, and no neurons that are read: {', '.join(names)}.")]
    if share > _MOST_UNMEASURED_SHARE:
        text = (
            f"{share:.0%} of the model's weights are in modules whose neurons cannot be read, or that do not run "
            f"({join_truncated(names, 3)}). Coverage says nothing about them."
        )
        facts.append(Fact("Unmeasured", text, doubtful=True))
    return facts


def _owner(module: nn.Module, weight_name: str) -> str:
    """The module that holds a weight, or the weight itself if it lies loose among other modules."""
    owner_name, _, _ = weight_name.rpartition(".")
    has_children = next(module.get_submodule(owner_name).children(), None) is not None
    return weight_name if has_children or not owner_name else owner_name
