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
from fuzzlens.gan.image_spec import ImageSpec
from fuzzlens.gan.networks import AnyDiscriminator, AnyLabelClassifier, Discriminator, Generator, LabelClassifier
from fuzzlens.gan.photo_networks import PhotoClassifier, PhotoDiscriminator
from fuzzlens.lfs import refuse_pointer
from fuzzlens.messages import Fix, Message
from fuzzlens.models import Classifier
from fuzzlens.paths import write_whole
from fuzzlens.records import Layer

# Version 1 has only small networks with a black fill, which are the defaults of an `ImageSpec`.
# Versions 1 and 2 hold every weight of the steered generator, even those that steering left as they were.
FORMAT_VERSION = 3
MAX_BYTES = 2**30
REFINEMENT_STEPS = {"small": 20, "photo": 15, "large-photo": 20}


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

    @property
    def has_pose(self) -> bool:
        """Whether the second stage shifts, turns and stretches its images. It did before that became a setting."""
        return self.settings.get("pose", True) and not self._has_paper_objective

    @property
    def _has_paper_objective(self) -> bool:
        return self.settings.get("objective", {}).get("kind") == "paper"

    def refinement_steps(self, asked: int | None = None) -> int:
        """The steps of refinement that were `asked` for, or else those that the generator was made for."""
        if asked is not None:
            return asked
        if self.has_pose or self._has_paper_objective:
            return 0
        return REFINEMENT_STEPS[self.canvas.architecture]

    def draws_steered(self, model: Classifier, refinement_steps: int) -> bool:
        """Whether the second stage is used for this model. With refinement, the first stage serves any model."""
        if refinement_steps == 0:
            return True
        was_steered = self.settings.get("steer_steps") != 0
        return was_steered and not self.has_pose and self._has_layers_of(model) and self._has_weights_of(model)

    def _has_layers_of(self, model: Classifier) -> bool:
        return [layer.width for layer in model.layers] == [layer.width for layer in self.layers]

    def _has_weights_of(self, model: Classifier) -> bool:
        return model.network.digest == self.hashes["model"]

    def mismatch(self, model: Classifier) -> str | None:
        """Raise if the second stage cannot aim at this model's neurons. Return a warning if only the weights differ."""
        same_layers = self._has_layers_of(model)
        same_weights = self._has_weights_of(model)
        if same_layers and same_weights:
            return None
        if same_weights:
            raise ModelError("A generator aims at neurons counted its own way. Set layers to 'fuzzgan'.")
        made_for = self.settings["model"]
        remedy = Message(
            Fix("refine its images for this model", "strategy", "fuzzgan:refine=20"),
            Fix("steer it towards this model in a new training", "reuse"),
        )
        if same_layers:
            return Message(
                f"This generator was made for other weights of {made_for}, so it may find few faults.", remedy
            )
        raise ModelError(
            f"This generator was made for {made_for}, whose layers differ from {model.network.name}'s.", remedy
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
        critic: AnyDiscriminator,
        keeper: AnyLabelClassifier,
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
        weights = {name: value.cpu().contiguous() for name, value in self.state_dict().items()}
        for name, value in weights.items():
            unsteered = weights.get(name.replace("steered.", "plain.", 1)) if name.startswith("steered.") else None
            if unsteered is None or not torch.equal(value, unsteered):
                tensors[name] = value.half() if value.ndim > 1 else value.clone()
        header = json.dumps({"format": FORMAT_VERSION, **asdict(self.metadata)})
        return save(tensors, {"fuzzlens": header})

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "GeneratorFile":
        refuse_pointer(path, ModelError)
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
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        unsteered = {f"steered.{name}": weights[f"plain.{name}"] for name in loaded.plain.state_dict()}
        loaded.load_state_dict(unsteered | weights)
        return loaded

    @classmethod
    def _untrained(cls, metadata: GeneratorMetadata) -> "GeneratorFile":
        image_spec = metadata.canvas
        widths = tuple(layer.width for layer in metadata.layers)
        with torch.random.fork_rng(devices=[]):  # drawing initial weights must not disturb the caller's generator
            steered = Generator(image_spec, widths)
            plain = Generator(image_spec)
            if image_spec.photo:
                keeper = PhotoClassifier(image_spec)
                return cls(metadata, steered, plain, PhotoDiscriminator(image_spec, keeper), keeper)
            return cls(metadata, steered, plain, Discriminator(image_spec), LabelClassifier(image_spec))
