"""A frozen, pretrained vision model that turns images into features. `transformers` is imported only to load one."""

import hashlib
import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fuzzlens.errors import ModelError, describe
from fuzzlens.models.devices import full_precision
from fuzzlens.models.hugging_face import quiet_transformers
from fuzzlens.models.pixels import to_unit
from fuzzlens.paths import require_owner
from fuzzlens.settings.referee import DEFAULT_BACKBONE

# Only these are fetched and read, so no code and no pickle from the hub ever runs.
_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
_DINOV2_SIDE = 168  # as accurate as its published 224 and twice as fast; 112 is much less accurate
_UNUSED_WEIGHTS = "pooler"


class BackboneUnreachableError(ModelError):
    """A backbone has not been downloaded, and the hub cannot be reached."""


class Backbone:
    """A vision model of the `transformers` library, without its head.

    Args:
        source: a name on the Hugging Face hub, which is downloaded if need be, or a folder.
        size: the height and width that images are stretched to. By default, the model's own.

    Attributes:
        digest: a hash of its files and of that size.
    """

    def __init__(self, source: str, device: torch.device, size: tuple[int, int] | None = None) -> None:
        require_owner("a learnt referee")
        self.name = source
        self.device = device
        folder = fetch(source)
        try:
            module, processor = _load(folder)
            self._module = module.to(device).eval().requires_grad_(False)
            self.size = size or _own_size(module, processor)
            self._mean, self._std = _normalisation(processor, device)
            self.features(torch.zeros((1, 3, *self.size), dtype=torch.uint8, device=device))
        except Exception as error:
            raise ModelError(
                f"Cannot use {source} as the referee's backbone ({describe(error)}). Give a vision model that the "
                f"transformers library has its own code for, such as {DEFAULT_BACKBONE}, at a size that it takes."
            ) from None
        self.digest = identity_of(source, size)

    @torch.no_grad()
    def features(self, images: Tensor) -> Tensor:
        """Unit vectors `[batch, features]` on the CPU, for uint8 `[batch, C, H, W]` images that are grey or RGB."""
        pixels = to_unit(images.to(self.device)).expand(-1, 3, -1, -1)
        pixels = functional.interpolate(pixels, self.size, mode="bicubic", antialias=True).clamp(0, 1)
        with full_precision(self.device):
            hidden = self._module(pixel_values=(pixels - self._mean) / self._std).last_hidden_state
        return functional.normalize(_pooled(hidden), dim=1).cpu()


def _pooled(hidden: Tensor) -> Tensor:
    """The mean of a convolutional network's feature maps, or a transformer's class token and its mean patch token."""
    if hidden.ndim == 4:
        return hidden.mean((2, 3))
    return torch.cat([hidden[:, 0], hidden[:, 1:].mean(1)], dim=1)


def is_on_disk(source: str) -> bool:
    """Whether the backbone can be opened with no download."""
    return _folder_on_disk(source) is not None


def fetch(source: str) -> Path:
    """The folder with the backbone's files. They are downloaded only if they are not on the disk."""
    from huggingface_hub import errors, hf_hub_download

    if folder := _folder_on_disk(source):
        return folder
    try:
        paths = [hf_hub_download(source, file) for file in _FILES]
    except errors.HFValidationError:
        raise ModelError(
            f"The backbone {source} is no folder, and no Hugging Face name such as {DEFAULT_BACKBONE}. Check the path."
        ) from None
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError):
        raise ModelError(
            f"Hugging Face has no open model {source} with the files {', '.join(_FILES)}. "
            f"Check the name, or leave out --referee-backbone to use {DEFAULT_BACKBONE}."
        ) from None
    except Exception as error:  # a connection fails in many ways, and each library has its own class for them
        raise BackboneUnreachableError(
            f"Cannot download the referee's backbone {source} from Hugging Face ({type(error).__name__}). "
            "Check the connection, or give a folder that holds it (--referee-backbone)."
        ) from None
    return Path(paths[-1]).parent


def _folder_on_disk(source: str) -> Path | None:
    from huggingface_hub import errors, try_to_load_from_cache

    if os.path.isdir(source):  # noqa: PTH112 (pathlib's raises for an over-long name)
        for file in _FILES:
            if not Path(source, file).is_file():
                raise ModelError(
                    f"The backbone's folder {source} has no {file}. "
                    "Save both the model and its image processor there, with save_pretrained."
                )
        return Path(source)
    try:
        paths = [try_to_load_from_cache(source, file) for file in _FILES]
    except errors.HFValidationError:
        return None
    if all(isinstance(path, str) for path in paths):
        return Path(str(paths[-1])).parent
    return None


def _load(folder: Path) -> tuple[Any, Any]:
    """The model, and the image processor that says how its training prepared images."""
    from transformers import AutoImageProcessor, AutoModel

    offline: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    with quiet_transformers():
        processor = AutoImageProcessor.from_pretrained(folder, **offline)
        module, report = AutoModel.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **offline
        )
    missing = sorted(name for name in report["missing_keys"] if _UNUSED_WEIGHTS not in name)
    if missing:
        raise ModelError(f"its weights lack {missing[0]}")
    return getattr(module, "vision_model", module), processor  # a model like CLIP has a text half too


def _own_size(module: Any, processor: Any) -> tuple[int, int]:
    if module.config.model_type.startswith("dinov2"):
        side = min(_DINOV2_SIDE, module.config.image_size)
        return side, side
    height, width = processor(torch.zeros((3, 64, 64), dtype=torch.uint8))["pixel_values"][0].shape[-2:]
    return height, width


def _normalisation(processor: Any, device: torch.device) -> tuple[Tensor, Tensor]:
    mean, std = (processor.image_mean, processor.image_std) if getattr(processor, "do_normalize", False) else (0.0, 1.0)
    return torch.tensor(mean, device=device).view(1, -1, 1, 1), torch.tensor(std, device=device).view(1, -1, 1, 1)


def identity_of(source: str, size: tuple[int, int] | None) -> str:
    """The `digest` that a backbone would have, without loading it."""
    folder = fetch(source)
    digest = hashlib.sha256(repr(size).encode())
    for name in _FILES:
        with (folder / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
