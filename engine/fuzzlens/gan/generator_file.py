"""A trained generator as one safetensors file, with all that steering it towards another model takes."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from fuzzlens.errors import ModelError, describe
from fuzzlens.gan.networks import Discriminator, Generator, ImageSpec, LabelClassifier
from fuzzlens.models import Classifier
from fuzzlens.paths import write_whole
from fuzzlens.records import Layer

FORMAT_VERSION = 1
MAX_BYTES = 2**30


@dataclass(frozen=True)
class GeneratorMetadata:
    """What a generator was made from. The names of the fields are the keys of the file's metadata.

    Attributes:
        canvas: the size of its images, and the model's number of classes.
        classes: those that its data had, and so the ones that it can draw.
        layers: the model's layers, at whose neurons it aims.
        settings: the settings of its training.
        hashes: the digests of the `model` and the `data`.
        warnings: what its training warned of.
    """

    canvas: ImageSpec
    classes: list[int]
    layers: list[Layer]
    settings: dict[str, Any]
    hashes: dict[str, str]
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "GeneratorMetadata":
        return cls(
            canvas=ImageSpec(**plain["canvas"]),
            classes=plain["classes"],
            layers=[Layer(**layer) for layer in plain["layers"]],
            settings=plain["settings"],
            hashes=plain["hashes"],
            warnings=[str(warning) for warning in plain.get("warnings", [])],
        )

    def mismatch(self, model: Classifier) -> str | None:
        """Raise if the generator cannot aim at this model's neurons. Return a warning if only the weights differ."""
        same_layers = [layer.width for layer in model.layers] == [layer.width for layer in self.layers]
        same_weights = model.network.digest == self.hashes["model"]
        if same_layers and same_weights:
            return None
        if same_weights:
            raise ModelError("A generator aims at neurons counted its own way. Set layers to 'fuzzgan'.")
        made_for = self.settings["model"]
        remedy = "Steer it towards this model on the Generator page, or with `fuzzlens generator train --reuse`."
        if same_layers:
            return f"This generator was made for other weights of {made_for}, so it may find few faults. {remedy}"
        raise ModelError(
            f"This generator was made for {made_for}, whose layers differ from {model.network.name}'s. {remedy}"
        )


class GeneratorFile(nn.Module):
    """The contents of a generator's file. The names of the networks begin the keys of the stored weights.

    Attributes:
        steered: the generator that draws test inputs.
        plain, critic, keeper: the first stage's generator, discriminator and label classifier, before any steering.
        digest: the SHA-256 of the file that it was loaded from, or "".
    """

    def __init__(
        self,
        metadata: GeneratorMetadata,
        steered: Generator,
        plain: Generator,
        critic: Discriminator,
        keeper: LabelClassifier,
    ) -> None:
        super().__init__()
        self.metadata = metadata
        self.digest = ""
        self.steered = steered
        self.plain = plain
        self.critic = critic
        self.keeper = keeper

    def save(self, path: Path) -> None:
        write_whole(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """The file. Matrices and kernels go in half precision, which halves it and moves no pixel visibly."""
        tensors = {}
        for name, value in self.state_dict().items():
            on_host = value.cpu().contiguous()
            tensors[name] = on_host.half() if on_host.ndim > 1 else on_host.clone()
        header = json.dumps({"format": FORMAT_VERSION, **asdict(self.metadata)})
        return save(tensors, {"fuzzlens": header})

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "GeneratorFile":
        try:
            loaded = cls._read(path)
        except ModelError:
            raise
        except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise ModelError(
                f"{path} is not a FuzzLens generator ({describe(error)}). Give a file that a training saved."
            ) from None
        loaded.digest = hashlib.sha256(path.read_bytes()).hexdigest()
        return loaded.to(device).eval()

    @classmethod
    def _read(cls, path: Path) -> "GeneratorFile":
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"{path} is over 1 GB, too large for a generator. Give a file that a training saved.")
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["fuzzlens"])
            if header["format"] > FORMAT_VERSION:
                raise ModelError(f"{path} has generator format {header['format']}. Upgrade FuzzLens to open it.")
            loaded = cls._untrained(GeneratorMetadata.from_plain(header))
            loaded.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        return loaded

    @classmethod
    def _untrained(cls, metadata: GeneratorMetadata) -> "GeneratorFile":
        image_spec = metadata.canvas
        widths = tuple(layer.width for layer in metadata.layers)
        with torch.random.fork_rng(devices=[]):  # drawing initial weights must not disturb the caller's generator
            return cls(
                metadata,
                steered=Generator(image_spec, widths),
                plain=Generator(image_spec),
                critic=Discriminator(image_spec),
                keeper=LabelClassifier(image_spec),
            )
