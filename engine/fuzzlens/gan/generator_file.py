"""A trained generator as one safetensors file, with all that steering it towards another model takes."""

import hashlib
import json
from dataclasses import asdict, dataclass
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
    """What a generator was made from. `classes` are those that its data had, and so the ones that it can draw."""

    canvas: ImageSpec
    classes: list[int]
    layers: list[Layer]
    settings: dict[str, Any]
    hashes: dict[str, str]

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "GeneratorMetadata":
        layers = [Layer(**layer) for layer in plain["layers"]]
        return cls(ImageSpec(**plain["canvas"]), plain["classes"], layers, plain["settings"], plain["hashes"])

    def mismatch(self, model: Classifier) -> str | None:
        """Raises if the generator cannot aim at this model's neurons. Returns a warning if only the weights differ."""
        made_for, name = self.settings["model"], model.network.name
        remedy = "Steer it towards this model on the Generator page, or with `fuzzlens generator train --reuse`."
        if [layer.width for layer in model.layers] != [layer.width for layer in self.layers]:
            if model.network.digest == self.hashes["model"]:
                raise ModelError("A generator aims at neurons counted its own way. Set layers to 'fuzzgan'.")
            raise ModelError(f"This generator was made for {made_for}, whose layers differ from {name}'s. {remedy}")
        if model.network.digest != self.hashes["model"]:
            return f"This generator was made for other weights of {made_for}, so it may find few faults. {remedy}"
        return None


class GeneratorFile(nn.Module):
    """`steered` draws test inputs. `plain`, `critic` and `keeper` are the first stage, as it was before steering."""

    def __init__(
        self,
        metadata: GeneratorMetadata,
        steered: Generator,
        plain: Generator,
        critic: Discriminator,
        keeper: LabelClassifier,
    ) -> None:
        super().__init__()
        self.metadata, self.digest = metadata, ""
        self.steered, self.plain, self.critic, self.keeper = steered, plain, critic, keeper

    def save(self, path: Path) -> None:
        """In half precision, which halves the file and moves no pixel visibly."""
        tensors = {name: value.cpu().contiguous() for name, value in self.state_dict().items()}
        halved = {name: value.half() if value.ndim > 1 else value.clone() for name, value in tensors.items()}
        write_whole(path, save(halved, {"fuzzlens": json.dumps({"format": FORMAT_VERSION, **asdict(self.metadata)})}))

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "GeneratorFile":
        try:
            bundle = cls._read(path)
        except ModelError:
            raise
        except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise ModelError(
                f"{path} is not a FuzzLens generator ({describe(error)}). Give a file that a training saved."
            ) from None
        bundle.digest = hashlib.sha256(path.read_bytes()).hexdigest()
        return bundle.to(device).eval()

    @classmethod
    def _read(cls, path: Path) -> "GeneratorFile":
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"{path} is over 1 GB, too large for a generator. Give a file that a training saved.")
        with safe_open(path, "pt") as file:
            plain = json.loads(file.metadata()["fuzzlens"])
            if plain["format"] > FORMAT_VERSION:
                raise ModelError(f"{path} has generator format {plain['format']}. Upgrade FuzzLens to open it.")
            metadata = GeneratorMetadata.from_plain(plain)
            canvas, widths = metadata.canvas, tuple(layer.width for layer in metadata.layers)
            with torch.random.fork_rng(devices=[]):
                bundle = cls(
                    metadata,
                    Generator(canvas, widths),
                    Generator(canvas),
                    Discriminator(canvas),
                    LabelClassifier(canvas),
                )
            bundle.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        return bundle
