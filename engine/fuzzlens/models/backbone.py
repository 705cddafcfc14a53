"""A frozen, pretrained vision model that turns images into features: one of timm's, or one of `transformers`'."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fuzzlens.errors import ModelError, describe
from fuzzlens.lfs import refuse_pointer
from fuzzlens.messages import Fix
from fuzzlens.models.devices import full_precision, precision_for, reduced_precision
from fuzzlens.models.hugging_face import NO_REMOTE_CODE
from fuzzlens.models.pixels import to_unit
from fuzzlens.models.processors import quiet_transformers, require_transformers
from fuzzlens.paths import require_owner
from fuzzlens.settings.model_options import Normalisation
from fuzzlens.settings.referee import DEFAULT_BACKBONE

# Only these are fetched and read, so no code and no pickle from the hub ever runs.
_CONFIG = "config.json"
_TIMM_FILES = (_CONFIG, "model.safetensors")
_TRANSFORMERS_FILES = (_CONFIG, "preprocessor_config.json", "model.safetensors")
_DINOV2_SIDE = 168  # as accurate as 224 and twice as fast; 112 is much less accurate
_UNUSED_WEIGHTS = "pooler"
_MOST_NOISE = 1e-3  # between two readings of one image, as unit vectors
_MOST_ROUNDING = 0.1  # as a share of the distance between two images of random colours


class BackboneUnreachableError(ModelError):
    """A backbone has not been downloaded, and the hub cannot be reached."""


@dataclass(frozen=True)
class _Encoder:
    """What either library gives. `encode` turns normalised `[batch, 3, *size]` pixels into `[batch, features]`."""

    module: torch.nn.Module
    encode: Callable[[Tensor], Tensor]
    size: tuple[int, int]
    normalisation: Normalisation


class Backbone:
    """A vision model without its head.

    Args:
        source: a name on the Hugging Face hub, which is downloaded if need be, or a folder.
        size: the height and width that images are stretched to. By default, the model's own.
        precision: the setting of that name. Auto takes bfloat16 if that hardly moves the features.

    Attributes:
        digest: a hash of its files and of that size.
    """

    def __init__(
        self, source: str, device: torch.device, size: tuple[int, int] | None = None, precision: str = "float32"
    ) -> None:
        require_owner("a learnt referee")
        self.name = source
        self.device = device
        self.precision_setting = precision
        self._precision = "float32"
        folder = _fetch(source)
        if _is_of_timm(folder):
            load = _load_timm
        else:
            require_transformers(source)
            load = _load_transformers
        try:
            encoder = load(folder, size, device)
            self._encode = encoder.encode
            self.size = encoder.size
            self._mean, self._std = (
                torch.tensor(values, device=device).view(1, -1, 1, 1) for values in encoder.normalisation
            )
            self._require_steady()
            self._reduce_precision(precision_for(encoder.module, device, precision))
        except Exception as error:
            raise ModelError(
                f"Cannot use {source} as the referee's backbone ({describe(error)}).",
                Fix("give a vision model that timm or transformers has its own code for", "referee_backbone"),
                Fix("a size that this one takes", "referee_size"),
            ) from None
        self.digest = identity_of(source, size)

    def _require_steady(self) -> None:
        noise = torch.randint(256, (1, 3, *self.size), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
        if not torch.dist(self.features(noise), self.features(noise)) < _MOST_NOISE:
            raise ModelError("it gives other features when it reads the same image again")

    def _reduce_precision(self, precision: str) -> None:
        if precision == "float32":
            return
        patterns = torch.randint(256, (2, 3, 8, 8), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
        exact = self.features(patterns)
        self._precision = precision
        if self.precision_setting == "auto":
            error = torch.dist(self.features(patterns), exact)
            if not error < _MOST_ROUNDING * torch.dist(*exact):
                self._precision = "float32"

    @torch.no_grad()
    def features(self, images: Tensor) -> Tensor:
        """Unit vectors `[batch, features]` on the CPU, for uint8 `[batch, C, H, W]` images that are grey or RGB."""
        pixels = to_unit(images.to(self.device)).expand(-1, 3, -1, -1)
        pixels = functional.interpolate(pixels, self.size, mode="bicubic", antialias=True).clamp(0, 1)
        with full_precision(self.device), reduced_precision(self.device, self._precision):
            features = self._encode((pixels - self._mean) / self._std)
        return functional.normalize(features.float(), dim=1).cpu()


def _load_timm(folder: Path, size: tuple[int, int] | None, device: torch.device) -> _Encoder:
    import timm

    config = _read_config(folder)
    published = config["pretrained_cfg"]
    _, height, width = published["input_size"]
    if "dinov2" in config["architecture"]:
        height = width = min(_DINOV2_SIDE, height)
    size = size or (height, width)
    options: dict[str, Any] = {"img_size": size} if published.get("fixed_input_size") else {}
    with torch.random.fork_rng(devices=[]):  # timm first fills the model with random weights
        module: Any = timm.create_model(f"local-dir:{folder}", pretrained=True, **options)
    module.to(device).eval()

    def encode(pixels: Tensor) -> Tensor:
        hidden = module.forward_features(pixels)
        # Only the model knows whether its feature maps have their channels first or last.
        return _pooled_tokens(hidden) if hidden.ndim == 3 else module.forward_head(hidden, pre_logits=True)

    return _Encoder(module, encode, size, Normalisation(published["mean"], published["std"]))


def _load_transformers(folder: Path, size: tuple[int, int] | None, device: torch.device) -> _Encoder:
    from transformers import AutoImageProcessor, AutoModel

    with quiet_transformers():
        processor = AutoImageProcessor.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
        module, report = AutoModel.from_pretrained(
            folder,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
            local_files_only=True,
            **NO_REMOTE_CODE,
        )
    missing = sorted(name for name in report["missing_keys"] if _UNUSED_WEIGHTS not in name)
    if missing:
        raise ModelError(f"its weights lack {missing[0]}")
    module = getattr(module, "vision_model", module)  # a model like CLIP has a text half too
    module.to(device).eval()
    if hasattr(module.config, "mask_ratio"):  # a masked autoencoder hides random patches in evaluation mode too
        module.config.mask_ratio = 0.0

    def encode(pixels: Tensor) -> Tensor:
        hidden = module(pixel_values=pixels).last_hidden_state
        return _pooled_tokens(hidden) if hidden.ndim == 3 else hidden.mean((2, 3))

    normalisation = Normalisation((0.0,), (1.0,))
    if getattr(processor, "do_normalize", False):
        normalisation = Normalisation(processor.image_mean, processor.image_std)
    return _Encoder(module, encode, size or _size_in_transformers(module, processor), normalisation)


def _size_in_transformers(module: Any, processor: Any) -> tuple[int, int]:
    if module.config.model_type.startswith("dinov2"):
        side = min(_DINOV2_SIDE, module.config.image_size)
        return side, side
    height, width = processor(torch.zeros((3, 64, 64), dtype=torch.uint8))["pixel_values"][0].shape[-2:]
    return height, width


def _pooled_tokens(tokens: Tensor) -> Tensor:
    """A transformer's class token, beside the mean of its other tokens."""
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)


def identity_of(source: str, size: tuple[int, int] | None) -> str:
    """The `digest` that a backbone would have, without loading it."""
    folder = _fetch(source)
    digest = hashlib.sha256(repr(size).encode())
    for name in _files_needed(folder):
        with (folder / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def is_on_disk(source: str) -> bool:
    """Whether the backbone can be opened with no download."""
    return _folder_on_disk(source) is not None


def _fetch(source: str) -> Path:
    """The folder with the backbone's files. They are downloaded only if they are not on the disk."""
    if folder := _folder_on_disk(source):
        return folder
    folder = _download(source, _CONFIG).parent
    if not _is_of_timm(folder):
        require_transformers(source)  # before the long download
    for name in _files_needed(folder):
        _download(source, name)
    return folder


def _download(source: str, name: str) -> Path:
    from huggingface_hub import errors, hf_hub_download

    use_default = Fix(f"leave out the backbone, to use {DEFAULT_BACKBONE}", "referee_backbone")
    try:
        return Path(hf_hub_download(source, name))
    except errors.HFValidationError:
        raise ModelError(
            f"The backbone {source} is no folder, and no Hugging Face name.", Fix("check the path"), use_default
        ) from None
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError):
        raise ModelError(
            f"Hugging Face has no open model {source} with the file {name}.", Fix("check the name"), use_default
        ) from None
    except Exception as error:  # a connection fails in many ways, and each library has its own class for them
        raise BackboneUnreachableError(
            f"Cannot download the referee's backbone {source} from Hugging Face ({type(error).__name__}).",
            Fix("check the connection"),
            Fix("give a folder that holds it", "referee_backbone"),
        ) from None


def _folder_on_disk(source: str) -> Path | None:
    from huggingface_hub import errors, try_to_load_from_cache

    if os.path.isdir(source):  # noqa: PTH112 (pathlib's raises for an over-long name)
        if missing := _files_missing(Path(source)):
            raise ModelError(
                f"The backbone's folder {source} has no {missing[0]}. Put there the files of a timm model, or save "
                "both a transformers model and its image processor there, with save_pretrained."
            )
        for name in _files_needed(Path(source)):
            refuse_pointer(Path(source, name), ModelError)
        return Path(source)
    try:
        config = try_to_load_from_cache(source, _CONFIG)
    except errors.HFValidationError:
        return None
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    return None if _files_missing(folder) else folder


def _files_missing(folder: Path) -> list[str]:
    return [name for name in _files_needed(folder) if not (folder / name).is_file()]


def _files_needed(folder: Path) -> tuple[str, ...]:
    return _TIMM_FILES if _is_of_timm(folder) else _TRANSFORMERS_FILES


def _is_of_timm(folder: Path) -> bool:
    config = _read_config(folder)
    return "pretrained_cfg" in config and "model_type" not in config  # transformers can wrap a timm model


def _read_config(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / _CONFIG).read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise ModelError(
            f"Cannot read {_CONFIG} in the backbone's folder {folder} ({describe(error)}).",
            Fix("give the folder of a timm or transformers model", "referee_backbone"),
        ) from None
