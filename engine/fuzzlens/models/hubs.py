"""Architectures from timm and torchvision, with the preprocessing and class names that they were published with."""

import difflib
import sys
from collections.abc import Collection
from contextlib import redirect_stdout
from typing import Any

from fuzzlens.data.labels import imagenet_names
from fuzzlens.errors import ModelError, describe
from fuzzlens.models.network import Network
from fuzzlens.settings.model_options import Normalisation


def from_timm(source: str, *, pretrained: bool) -> Network:
    """The network called `timm:resnet18`, or with the tag of its weights, `timm:resnet18.a1_in1k`."""
    import timm

    name = source.removeprefix("timm:").removeprefix("timm/")
    architecture, _, tag = name.partition(".")
    _require_known(source, architecture, timm.list_models())
    if tag:
        _require_known(source, name, timm.list_pretrained(f"{architecture}.*"))
    module = _build(source, timm.create_model, name, pretrained=pretrained)
    config = timm.data.resolve_model_data_config(module)
    return Network(
        source,
        module,
        shape=tuple(config["input_size"]),
        normalisation=Normalisation(tuple(config["mean"]), tuple(config["std"])),
        classes=_timm_class_names(module),
        crop=min(1.0, config["crop_pct"]),
        interpolation=config["interpolation"],
    )


def _timm_class_names(module: Any) -> tuple[str, ...]:
    from timm.data import ImageNetInfo, infer_imagenet_subset

    if names := module.pretrained_cfg.get("label_names"):
        return tuple(names)
    subset = infer_imagenet_subset(module)
    if subset is None:
        return ()
    if subset == "imagenet-1k":
        return imagenet_names()
    info = ImageNetInfo(subset)
    return tuple(f"{wnid} {info.label_name_to_description(wnid)}" for wnid in info.label_names())


def from_torchvision(source: str, *, pretrained: bool) -> Network:
    """The network called `torchvision:vgg16`, or with the name of its weights, `torchvision:vgg16.IMAGENET1K_V1`."""
    from torchvision import models

    name, _, tag = source.removeprefix("torchvision:").lower().partition(".")
    _require_known(source, name, models.list_models(models))
    version = tag.upper() or "DEFAULT"
    versions = models.get_model_weights(name).__members__
    _require_known(source, version, versions)
    weights = versions[version]
    module = _build(source, models.get_model, name, weights=weights if pretrained else None)
    transform = weights.transforms()
    side = transform.crop_size[0]
    return Network(
        source,
        module,
        shape=(3, side, side),
        normalisation=Normalisation(tuple(transform.mean), tuple(transform.std)),
        classes=tuple(weights.meta["categories"]),
        crop=side / transform.resize_size[0],
        interpolation=transform.interpolation.value,
    )


def _require_known(source: str, name: str, known: Collection[str]) -> None:
    if name in known:
        return
    hub, _, _ = source.partition(":")
    close = difflib.get_close_matches(name, list(known), n=4) or list(known)[:4]
    remedy = f"Try {', '.join(close)}." if close else "Leave out the part after the dot."
    raise ModelError(f"Unknown model {source!r}: {hub} has no {name!r}. {remedy}")


def _build(source: str, builder: Any, name: str, **options: Any) -> Any:
    try:
        with redirect_stdout(sys.stderr):  # where a download is announced
            return builder(name, **options)
    except Exception as error:
        raise ModelError(
            f"Cannot get the pretrained weights of {source} ({describe(error)}). "
            "Check the connection, or give a checkpoint of your own (--weights)."
        ) from None
