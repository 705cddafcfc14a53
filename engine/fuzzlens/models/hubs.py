"""Architectures from timm and torchvision, with the preprocessing and class names that they were published with."""

import difflib
import math
import re
import sys
from collections.abc import Collection
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

from fuzzlens.data.labels import imagenet_names
from fuzzlens.errors import ModelError, describe
from fuzzlens.messages import Fix, Message
from fuzzlens.models.checkpoint_file import CheckpointFile
from fuzzlens.models.network import Network, Origin, published
from fuzzlens.models.training_record import TrainingRecord
from fuzzlens.records import Fact
from fuzzlens.settings.model_options import Normalisation

_TOPIC = "Architecture"
_TIMM_HUB = ("hf-hub:", "hf_hub:")
_PREPROCESSING = ("size", "crop", "interpolation", "normalise", "channels")
_LOADS_FILES = re.compile(r"pretrained|checkpoint_path|cache_dir")  # among timm's arguments
_FROM_SCRATCH = "NONE"  # the tag of a torchvision model that was built with `weights=None`
# The torchvision models that are built otherwise for their pretrained weights, and a tensor of an auxiliary head.
_INCEPTIONS = {"inception_v3": "AuxLogits.conv0.conv.weight", "googlenet": "aux1.conv.conv.weight"}


@dataclass(frozen=True)
class BuildHints:
    """What an architecture must be built to suit: a checkpoint, and the height and width of its images."""

    checkpoint: CheckpointFile | None = None
    size: tuple[int, int] | None = None
    follows_old_rules: bool = False

    @property
    def record(self) -> TrainingRecord:
        return TrainingRecord.of(self.checkpoint) if self.checkpoint else TrainingRecord()

    def tensor(self, name: str) -> Any:
        return self.checkpoint.find_tensor(name) if self.checkpoint else None


def from_timm(source: str, *, pretrained: bool, hints: BuildHints | None = None) -> Network:
    """The network called `timm:resnet18`, `timm:resnet18.a1_in1k` with its weights' tag, or `timm:hf-hub:NAME`."""
    import timm

    name = source.removeprefix("timm:").removeprefix("timm/")
    is_on_hub = name.startswith(_TIMM_HUB)
    hints = hints or BuildHints()
    options = _timm_options(None if is_on_hub else _timm_config(source, name), hints)
    downloads = pretrained or is_on_hub
    module = _build(source, timm.create_model, name, downloads=downloads, pretrained=pretrained, **options)
    origins = _origins(pretrained or hints.record.script == "timm")  # timm's script takes the published by default
    if "img_size" not in options and (side := _timm_side_of_checkpoint(module, hints)):
        options["img_size"] = (side, side)
        origins["size"] = Origin.SAVED
        module = _build(source, timm.create_model, name, downloads=False, **options)
    if getattr(module, "num_classes", None) == 0 and not hints.follows_old_rules:
        raise ModelError(
            f"{source} has no classification head, so it gives features and no classes.",
            Fix("give a checkpoint that was tuned with a head", "weights"),
        )
    config = timm.data.resolve_model_data_config(module)
    channels, *size = config["input_size"]
    height, width = timm.layers.to_2tuple(options.get("img_size", size))
    return Network(
        source,
        module,
        shape=(channels, height, width),
        normalisation=Normalisation(tuple(config["mean"]), tuple(config["std"])),
        classes=_timm_class_names(module),
        crop=min(1.0, config["crop_pct"]),
        interpolation=config["interpolation"],
        crop_mode=config["crop_mode"],
        origins=origins,
        facts=(*_weights_facts(source, pretrained), *_timm_doubts(name, hints)),
    )


def _timm_config(source: str, name: str) -> Any:
    """What timm publishes about one of its own models. Raises if it has none of that name."""
    import timm

    architecture, _, tag = name.partition(".")
    _require_known(source, architecture, timm.list_models())
    if tag:
        _require_known(source, name, timm.list_pretrained(f"{architecture}.*"))
    return timm.models.get_pretrained_cfg(name)


def _timm_options(config: Any, hints: BuildHints) -> dict[str, Any]:
    """The arguments of `create_model` that give a backbone its checkpoint's head, pooling and size."""
    options: dict[str, Any] = {}
    if hints.record.script == "timm" and hints.record.arguments["gp"]:
        options["global_pool"] = str(hints.record.arguments["gp"])
    if hints.record.script == "timm" and not hints.follows_old_rules:
        options |= _timm_keywords(hints.record.arguments["model_kwargs"] or {})
    if config is None:
        return options
    if hints.size and config.fixed_input_size and hints.size != tuple(config.input_size[1:]):
        options["img_size"] = hints.size
    if config.num_classes == 0:
        classifier = config.classifier if isinstance(config.classifier, str) else "head"
        head = hints.tensor(f"{classifier}.weight")
        if head is not None:
            options["num_classes"] = len(head)
    return options


def _timm_keywords(saved: Any) -> dict[str, Any]:
    """The `--model-kwargs` of timm's script. A checkpoint may shape the model, but not have anything else loaded."""
    if not isinstance(saved, dict) or any(_LOADS_FILES.search(str(key)) for key in saved):
        raise ModelError(
            "The checkpoint was trained with model_kwargs that name other files. Build the model in a file, and give "
            "it as file.py:callable."
        )
    return saved


def _timm_side_of_checkpoint(module: Any, hints: BuildHints) -> int | None:
    """The side of the square images that a transformer's saved position table is for, if it is not the module's."""
    saved = hints.tensor("pos_embed")
    own = getattr(module, "pos_embed", None)
    patches = getattr(module, "patch_embed", None)
    if saved is None or not hasattr(own, "shape") or not hasattr(patches, "grid_size"):
        return None
    assert own is not None
    assert patches is not None
    if saved.ndim != 3 or own.ndim != 3 or saved.shape[1] == own.shape[1]:
        return None
    other_tokens = own.shape[1] - math.prod(patches.grid_size)
    return _side(saved.shape[1] - other_tokens, patches.patch_size[0])


def _side(patch_count: int, patch_side: int) -> int | None:
    """The side of a square image that is cut into this many patches."""
    across = math.isqrt(max(0, patch_count))
    return across * patch_side if across**2 == patch_count else None


def _timm_doubts(name: str, hints: BuildHints) -> list[Fact]:
    """A warning if the checkpoint was trained under another name. Raises if that is another of timm's architectures."""
    import timm

    record = hints.record
    if record.script != "timm" or name.startswith(_TIMM_HUB):
        return []
    trained = str(record.arguments["model"])
    compared = name if "." in trained else name.partition(".")[0]
    if compared == trained:
        return []
    text = Message(
        f"The checkpoint was trained as {trained}, and not as {name}.", Fix("test that", "model", f"timm:{trained}")
    )
    architecture = trained.partition(".")[0]
    if architecture != name.partition(".")[0] and timm.is_model(architecture) and not hints.follows_old_rules:
        raise ModelError(text)  # its tensors may fit all the same, as tf_efficientnet_b0's fit efficientnet_b0
    return [Fact(_TOPIC, text, doubtful=True)]


def _origins(is_published: bool) -> dict[str, Origin]:
    return published(*_PREPROCESSING) if is_published else dict.fromkeys(_PREPROCESSING, Origin.ARCHITECTURE)


def _weights_facts(source: str, pretrained: bool) -> list[Fact]:
    return [Fact("Weights", f"The weights are those that were published for {source}.")] if pretrained else []


def _timm_class_names(module: Any) -> tuple[str, ...]:
    from timm.data import ImageNetInfo, infer_imagenet_subset

    if names := module.pretrained_cfg.get("label_names"):
        return tuple(str(names[key]) for key in sorted(names, key=int)) if isinstance(names, dict) else tuple(names)
    subset = infer_imagenet_subset(module)
    if subset is None:
        return ()
    if subset == "imagenet-1k":
        return imagenet_names()
    info = ImageNetInfo(subset)
    return tuple(f"{wnid} {info.label_name_to_description(wnid)}" for wnid in info.label_names())


def from_torchvision(source: str, *, pretrained: bool, hints: BuildHints | None = None) -> Network:
    """The network called `torchvision:vgg16`, or with the name of its weights, `torchvision:vgg16.IMAGENET1K_V1`."""
    from torchvision import models

    name, _, tag = source.removeprefix("torchvision:").lower().partition(".")
    _require_known(source, name, models.list_models(models))
    tag = tag.upper()
    if tag == _FROM_SCRATCH and pretrained:
        raise ModelError(f"{source} has no weights of its own.", Fix("give a checkpoint", "weights"))
    version = "DEFAULT" if tag in ("", _FROM_SCRATCH) else tag
    versions = models.get_model_weights(name).__members__
    _require_known(source, version, versions)
    weights = versions[version]
    transform = weights.transforms()
    side = transform.crop_size[0]
    crop = side / transform.resize_size[0]
    origins = _origins(pretrained)
    facts = _weights_facts(source, pretrained)
    options: dict[str, Any] = {"weights": weights if pretrained else None}
    if hints and hints.checkpoint and name in _INCEPTIONS:
        transforms_input, fact = _transforms_input(name, tag, hints.record)
        has_auxiliary_heads = hints.tensor(_INCEPTIONS[name]) is not None
        options |= {"transform_input": transforms_input, "aux_logits": has_auxiliary_heads, "init_weights": False}
        facts.append(fact)
    if hints and (saved_side := _torchvision_side_of_checkpoint(hints)):
        side = saved_side
        options["image_size"] = side
        origins["size"] = Origin.SAVED
    module = _build(source, models.get_model, name, downloads=pretrained, **options)
    return Network(
        source,
        module,
        shape=(3, side, side),
        normalisation=Normalisation(tuple(transform.mean), tuple(transform.std)),
        classes=tuple(weights.meta["categories"]),
        crop=crop,
        interpolation=transform.interpolation.value,
        origins=origins,
        facts=tuple(facts),
    )


def _transforms_input(name: str, tag: str, record: TrainingRecord) -> tuple[bool, Fact]:
    """Whether an Inception was tuned from torchvision's weights, and so rescales its input. No tensor shows that."""
    is_known = bool(tag) or record.script == "torchvision"
    if tag or not is_known:
        was_pretrained = tag != _FROM_SCRATCH
    else:
        was_pretrained = bool(record.arguments["weights"] or record.arguments["pretrained"])
    if not was_pretrained:
        return False, Fact(_TOPIC, f"{name} is built as for training from scratch, without transform_input.")
    text = f"{name} is built as for tuning torchvision's pretrained weights, with transform_input."
    if is_known:
        return True, Fact(_TOPIC, text)
    advice = f"If it was trained from scratch, give torchvision:{name}.NONE; if not, torchvision:{name}.DEFAULT."
    return True, Fact(_TOPIC, f"{text} {advice}", doubtful=True)


def _torchvision_side_of_checkpoint(hints: BuildHints) -> int | None:
    """The side of the images that a saved vision transformer was built for."""
    positions = hints.tensor("encoder.pos_embedding")
    patch_weights = hints.tensor("conv_proj.weight")
    if positions is None or patch_weights is None:
        return None
    patch_count = positions.shape[1] - 1  # without the class token
    return _side(patch_count, patch_weights.shape[-1])


def _require_known(source: str, name: str, known: Collection[str]) -> None:
    if name in known:
        return
    hub, _, _ = source.partition(":")
    close = difflib.get_close_matches(name, list(known), n=4) or list(known)[:4]
    remedy = f"Try {', '.join(close)}." if close else "Leave out the part after the dot."
    raise ModelError(f"Unknown model {source!r}: {hub} has no {name!r}. {remedy}")


def _build(source: str, builder: Any, name: str, /, *, downloads: bool, **options: Any) -> Any:
    try:
        with redirect_stdout(sys.stderr):  # where a download is announced
            return builder(name, **options)
    except Exception as error:
        if not downloads:
            raise ModelError(
                f"Cannot build {source} for this checkpoint ({describe(error)}).",
                Fix("give the architecture that it was saved from"),
                Fix("the size that it was built for", "size"),
            ) from None
        raise ModelError(
            f"Cannot get the pretrained weights of {source} ({describe(error)}).",
            Fix("check the connection"),
            Fix("give a checkpoint of your own", "weights"),
        ) from None
