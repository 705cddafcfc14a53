"""Loading a diff's new model, which takes from the old one whatever nothing says about itself."""

import json
from dataclasses import replace

import torch

from fuzzlens.data import ImageSet
from fuzzlens.data.decoding import Framing
from fuzzlens.data.folders import FileStream, reframe
from fuzzlens.diffs.settings import MODEL_OPTIONS, NEW, DiffSettings
from fuzzlens.errors import FuzzLensError
from fuzzlens.messages import Fix, Message
from fuzzlens.models import Classifier, Network
from fuzzlens.models.black_boxes.graphs import GraphModel
from fuzzlens.models.checkpoint_file import METADATA_KEY
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.network import Origin
from fuzzlens.records import Fact

# The fields of a `Network` that each setting of the preprocessing fills.
_FIELDS = {
    "size": ("shape",),
    "crop": ("crop", "crop_mode"),
    "interpolation": ("interpolation",),
    "normalise": ("normalisation",),
    "channels": ("channel_order",),
}
_NOUNS = {"normalise": "normalisation", "channels": "order of colours"}


def about_new_model(text: str) -> Message:
    """Advice about any model, with the fields that apply to the new one."""
    return Message(text).with_fields({key: NEW + key for key in MODEL_OPTIONS})


def open_new_model(
    settings: DiffSettings, given: Network | None, old: Network, data: ImageSet, device: torch.device
) -> tuple[Classifier, ImageSet]:
    """The new classifier, and `data` with its image files framed for it. `given` is a Python caller's network."""
    if isinstance(data.images, FileStream):
        data = reframe(data, Framing(data.images.files.usual_shape))  # the old model's frame is no guide
    inherited = {}
    if settings.is_same_architecture:
        inherited = {key: getattr(settings, key) for key in (*_FIELDS, "output", "output_kind")}
    try:
        network = ModelSpec(settings.new_source, settings.new_options, given, inherited=inherited).load_network()
        network = _with_old_preprocessing(network, old, settings)
        spec = ModelSpec(network.name, in_memory=network, precision=settings.precision)
        model, framed = spec.open_with_data(data, device)
    except FuzzLensError as error:
        raise type(error)("Cannot use the new model.", about_new_model(error.message)) from None
    return model, framed


def _with_old_preprocessing(network: Network, old: Network, settings: DiffSettings) -> Network:
    """Where nothing is known about the new network, take what the user gave for the old one.

    Another checkpoint of the same architecture also takes what the old checkpoint has saved. An exported file is
    nearly always a copy that expects the same input, so it takes all that is known of the old model.
    """
    guessed = Origin.ASSUMED
    trusted = Origin.GIVEN
    if settings.is_same_architecture:
        guessed = Origin.ARCHITECTURE
        trusted = Origin.SAVED
    elif isinstance(network.module, GraphModel):
        trusted = Origin.ARCHITECTURE
    unknown = [setting for setting in _FIELDS if network.origin(setting) <= guessed]
    taken = [setting for setting in unknown if old.origin(setting) >= trusted]
    fields = {field: getattr(old, field) for setting in taken for field in _FIELDS[setting]}
    if "size" in taken and network.channels and old.shape:
        fields["shape"] = (network.channels, *old.shape[1:])
    facts = list(network.facts)
    if taken:
        fixes = [Fix(f"give its own {_NOUNS.get(setting, setting)}", setting) for setting in taken]
        text = "Nothing says how its images are prepared, so it follows the old model."
        facts.append(Fact("Preprocessing", Message(text, *fixes)))
    if "normalise" in unknown and "normalise" not in taken and old.normalisation and not network.normalisation:
        text = "Its pixels are not normalised, though the old model's are."
        confirm = Fix("to confirm or change that, give its normalisation", "normalise")
        facts.append(Fact("Normalisation", Message(text, confirm), doubtful=True))
    origins = {**network.origins, **{setting: old.origin(setting) for setting in taken}}
    return replace(network, **fields, origins=origins, facts=tuple(facts))


def new_class_names(settings: DiffSettings, old: Classifier, new: Classifier) -> tuple[str, ...]:
    """The new model's class names, or none.

    The names that the user gave for the old model count for another checkpoint of the same architecture too, unless
    that checkpoint has saved other names than the old one.
    """
    if settings.new_classes or old.classes != new.classes:
        return new.network.classes
    saved = _saved_names(new.network)
    if saved and saved == _saved_names(old.network):
        return old.network.classes
    if len(saved) == new.classes:
        return saved
    if settings.classes and (settings.is_same_architecture or not new.network.classes):
        return old.network.classes
    return new.network.classes


def _saved_names(network: Network) -> tuple[str, ...]:
    """The class names that the network's checkpoint has."""
    return tuple(json.loads(network.metadata.get(METADATA_KEY, "{}")).get("classes", ()))
