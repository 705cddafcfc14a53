"""Adapting a network to a user's checkpoint, preprocessing and output."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import nn

from fuzzlens.data.class_names import read_class_names
from fuzzlens.data.labels import with_background_named
from fuzzlens.errors import ModelError
from fuzzlens.messages import Fix, Message
from fuzzlens.models.checkpoint_file import CheckpointFile
from fuzzlens.models.checkpoints import load_checkpoint
from fuzzlens.models.network import Network, Origin
from fuzzlens.models.training_record import SavedNormalisation, TrainingRecord, as_metadata
from fuzzlens.paths import require_owner
from fuzzlens.records import Fact
from fuzzlens.settings.model_options import read_crop, read_normalisation, read_size

_SETTINGS = ("size", "crop", "interpolation", "normalise", "channels", "output", "output_kind")


def read_checkpoint(options: Mapping[str, Any]) -> CheckpointFile | None:
    """The checkpoint that `options` name, if any."""
    if not options.get("weights"):
        return None
    require_owner("a weights file")
    return CheckpointFile.read(options["weights"])


def adapt(
    network: Network, checkpoint: CheckpointFile | None, options: Mapping[str, Any], inherited: Mapping[str, Any]
) -> Network:
    """The network with the checkpoint's weights. `options` overrule its settings, and those overrule `inherited`."""
    network = replace(network, rules=options.get("loading_rules") or network.rules)
    if network.follows_first_rules and not network.is_chosen("crop"):
        network = replace(network, crop_mode="center")
    if checkpoint and network.black_box:
        raise ModelError(
            f"{network.name} is {network.black_box.kind}, which takes no checkpoint.", Fix("leave it out", "weights")
        )
    if checkpoint:
        network = _with_weights(network, checkpoint, options)
    if classes := options.get("classes"):
        network = replace(network, classes=read_class_names(classes))
    _freeze_quantisation(network.module)
    if not network.follows_old_rules:
        network = replace(network, classes=with_background_named(network.classes))
    network = _with_settings(network, inherited, Origin.INHERITED)
    return _with_settings(network, options, Origin.GIVEN)


def _freeze_quantisation(module: nn.Module) -> None:
    """The observers of quantisation-aware training go on learning in evaluation mode, from every image they see."""
    for part in module.modules():
        if callable(disable := getattr(part, "disable_observer", None)):
            disable()


def _with_settings(network: Network, options: Mapping[str, Any], origin: Origin) -> Network:
    """The network with the preprocessing and the output in `options`, except where it has them from a better origin."""
    for setting in _SETTINGS:
        value = options.get(setting)
        if value and origin >= network.origin(setting):
            changes = _as_fields(network, setting, value)
            network = replace(network, **changes, origins={**network.origins, setting: origin})
    return network


def _as_fields(network: Network, setting: str, value: str) -> dict[str, Any]:
    if setting == "size":
        return {"shape": (_input_channels(network), *read_size(value))}
    if setting == "crop":
        crop = read_crop(value)
        return {"crop": crop.share, "crop_mode": crop.mode}
    if setting == "normalise":
        return {"normalisation": read_normalisation(value)}
    if setting == "channels":
        return {"channel_order": value}
    return {setting: value}


def _with_weights(network: Network, checkpoint: CheckpointFile, options: Mapping[str, Any]) -> Network:
    """Load a checkpoint, which may have other classes or colours than the architecture was published with."""
    old_outputs = _head_outputs(network.module)
    old_channels = network.channels
    loaded = load_checkpoint(network, checkpoint.renamed(network.saved_names), options.get("weights_entry"))
    facts = [fact for fact in network.facts if fact.topic != "Weights"] + loaded.facts

    class_count = max(2, _head_outputs(network.module))  # one output stands for two classes
    saved_names = checkpoint.class_names
    if len(saved_names) == class_count:
        network = replace(network, classes=saved_names)
    elif class_count != old_outputs:
        network = replace(network, classes=())

    if network.shape and network.channels and network.channels != old_channels:
        _, height, width = network.shape
        network = replace(network, shape=(network.channels, height, width))
    network = replace(network, trained_on=str(checkpoint.content.get("fuzzlens_trained_on", "")))
    if network.follows_first_rules:
        return replace(network, facts=tuple(facts))

    record = TrainingRecord.of(checkpoint)
    network = _with_training_record(network, record)
    if loaded.normalisation:
        network = _with_settings(network, {"normalise": loaded.normalisation.text}, Origin.SAVED)
        facts += _normalisation_doubts(checkpoint, loaded.normalisation, options.get("normalise"))
    return replace(network, facts=tuple(facts), metadata=as_metadata(record, loaded.normalisation, saved_names))


def _with_training_record(network: Network, record: TrainingRecord) -> Network:
    adapted = _with_settings(network, record.options, Origin.SAVED)
    if record.script == "timm":  # its argument is only the share, and the mode is the architecture's
        return replace(adapted, crop_mode=network.crop_mode)
    return adapted


def _normalisation_doubts(checkpoint: CheckpointFile, saved: SavedNormalisation, given: str | None) -> list[Fact]:
    """Only their names say that two tensors are a normalisation, so the user is asked to confirm it."""
    names = f"{' and '.join(saved.keys)} in {checkpoint.name}"
    if not given:
        text = Message(
            f"{names} are taken for the model's normalisation.",
            Fix("to confirm that, give it", "normalise", saved.text),
        )
    elif read_normalisation(given) != saved.normalisation:
        text = Message(
            f"{names} are not used, since another normalisation is given.",
            Fix("to use them, give their values", "normalise", saved.text),
        )
    else:
        return []
    return [Fact("Normalisation", text, doubtful=True)]


def _input_channels(network: Network) -> int:
    if network.shape:
        return network.shape[0]
    return network.channels or 3


def _head_outputs(module: nn.Module) -> int:
    """The width of the last linear or convolution module, or 0 if there is none."""
    for part in reversed(list(module.modules())):
        if isinstance(part, nn.Linear):
            return part.out_features
        if isinstance(part, nn.Conv2d):
            return part.out_channels
    return 0
