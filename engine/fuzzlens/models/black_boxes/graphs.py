"""What exported graphs share: their files, and an input whose layout, type and batch size were fixed on export."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fuzzlens.data.levels import OVERSHOOT
from fuzzlens.errors import ModelError
from fuzzlens.messages import Fix
from fuzzlens.models.network import BlackBox, Network, Origin
from fuzzlens.models.output_choice import map_parts, parts_of
from fuzzlens.records import Fact
from fuzzlens.text import plural

_IMAGE_CHANNELS = (1, 3)
_LAYOUTS = {"NCHW": "channels first", "NHWC": "channels last", "NHW": "no channel axis"}


@dataclass(frozen=True)
class GraphInput:
    """How a graph takes images. None stands for a size that it leaves free.

    Attributes:
        layout: the order of its axes: `NCHW`, `NHWC` or, for grey images, `NHW`.
        least_batch, most_batch: how many images one call must have, and may have.
        reads_alone: whether an image's answer depends on the others in its batch, so that each needs its own call.
    """

    layout: str = "NCHW"
    dtype: torch.dtype = torch.float32
    channels: int | None = None
    size: tuple[int, int] | None = None
    least_batch: int = 1
    most_batch: int | None = None
    reads_alone: bool = False

    @classmethod
    def of(cls, name: str, shape: Sequence[int | None], dtype: torch.dtype) -> "GraphInput":
        """The input that the graph called `name` declares. Raises if it cannot be a batch of images."""
        layout = _layout_of(shape)
        if layout is None or not (dtype.is_floating_point or dtype in (torch.uint8, torch.int8)):
            sizes = "×".join(str(size or "any") for size in shape)
            raise ModelError(
                f"{name} takes {sizes} values of {str(dtype).removeprefix('torch.')}, which is no batch of images. "
                "Export it with an input of N×C×H×W or N×H×W×C, with 1 or 3 channels, as floats or bytes."
            )
        axes = dict(zip(layout, shape, strict=True))
        height = axes["H"]
        width = axes["W"]
        return cls(
            layout=layout,
            dtype=dtype,
            channels=axes.get("C", 1),
            size=(height, width) if height and width else None,
            least_batch=axes["N"] or 1,
            most_batch=axes["N"],
        )

    def arranged(self, name: str, images: Tensor) -> Tensor:
        """`[batch, C, H, W]` floats in the graph's own layout and type."""
        if self.layout == "NHWC":
            images = images.permute(0, 2, 3, 1)
        elif self.layout == "NHW":
            images = images.squeeze(1)
        if not self.dtype.is_floating_point:
            if images.min() < -OVERSHOOT or images.max() > 1 + OVERSHOOT:
                raise ModelError(
                    f"{name} takes 8-bit pixels, which cannot be normalised.",
                    Fix("leave out the normalisation", "normalise"),
                )
            images = (255 * images).round().clamp(0, 255) + torch.iinfo(self.dtype).min
        return images.to(self.dtype).contiguous()

    def in_batches(self, run: Callable[[Tensor], Any], inputs: Tensor) -> Any:
        """The output of `run` for all the inputs, from calls with as many as the graph takes."""
        size = 1 if self.reads_alone else self.most_batch or len(inputs)
        if self.least_batch <= len(inputs) <= size:
            return run(inputs)
        outputs = [parts_of(self._run_padded(run, batch)) for batch in inputs.split(size)]
        keys = [key for key, part in outputs[0].items() if isinstance(part, Tensor)]
        joined = {key: torch.cat([output[key] for output in outputs]) for key in keys}
        return joined.get("", joined)

    def _run_padded(self, run: Callable[[Tensor], Any], batch: Tensor) -> Any:
        """The output for a batch that is filled up with copies of its last image, if it is too short."""
        rows = torch.arange(max(len(batch), self.least_batch), device=batch.device).clamp_max(len(batch) - 1)

        def without_copies(part: Any) -> Any:
            if not isinstance(part, Tensor):
                return part
            if len(rows) == 1 and (part.ndim == 0 or len(part) > 1):
                return part[None]  # the graph squeezed away the batch axis
            return part[: len(batch)]

        return map_parts(run(batch[rows]), without_copies)

    @property
    def sentence(self) -> str:
        batch = "any number of images"
        if self.most_batch:
            batch = plural(self.most_batch, "image")
            if self.least_batch < self.most_batch:
                batch = f"up to {batch}"
        pixels = {torch.uint8: "bytes from 0 to 255", torch.int8: "bytes from −128 to 127"}
        kind = pixels.get(self.dtype, str(self.dtype).removeprefix("torch."))
        text = f"It takes {batch} at once, as {kind}, with {_LAYOUTS[self.layout]}."
        if self.reads_alone:
            text += " Its quantisation follows the whole batch, so each image is read alone."
        return text


def _layout_of(shape: Sequence[int | None]) -> str | None:
    if len(shape) == 3:
        has_channel_axis = 3 in (shape[0], shape[2])
        return None if has_channel_axis else "NHW"
    if len(shape) != 4:
        return None
    if shape[1] in _IMAGE_CHANNELS:
        return "NCHW"
    if shape[3] in _IMAGE_CHANNELS:
        return "NHWC"
    return "NCHW" if shape[1] is None else None


class ModelFiles:
    """A model's file, and any `others` that hold its weights, named from its folder.

    Pickled, it carries their content to another machine. Unpickled, it writes them to a temporary folder.
    """

    def __init__(self, path: Path, others: Sequence[str] = ()) -> None:
        self._folder = path.absolute().parent
        self._names = [path.name, *others]

    @property
    def path(self) -> Path:
        return self._folder / self._names[0]

    def digest(self) -> str:
        """The file's SHA-256 hash or, for several, the hash of their hashes."""
        digests = []
        for name in self._names:
            try:
                with (self._folder / name).open("rb") as file:
                    digests.append(hashlib.file_digest(file, "sha256").hexdigest())
            except OSError as error:
                raise ModelError(f"Cannot read {self._folder / name}: {error.strerror}. Check the file.") from None
        if len(digests) == 1:
            return digests[0]
        return hashlib.sha256("".join(digests).encode()).hexdigest()

    def copy(self) -> "ModelFiles":
        """The same files in a temporary folder of their own."""
        return deepcopy(self)

    def __getstate__(self) -> dict[str, bytes]:
        return {name: (self._folder / name).read_bytes() for name in self._names}

    def __setstate__(self, contents: dict[str, bytes]) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="fuzzlens-model-")  # it is deleted with this object
        self._folder = Path(self._temporary.name)
        self._names = list(contents)
        for name, content in contents.items():
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_bytes(content)


class GraphModel(BlackBox):
    """An exported graph in its files. A subclass says how it is opened on a device."""

    def __init__(self, name: str, files: ModelFiles, takes: GraphInput) -> None:
        super().__init__(files.digest(), takes.channels)
        self.name = name
        self.files = files
        self.takes = takes
        self._opened: dict[torch.device, Callable[[Tensor], Any]] = {}

    def open(self, device: torch.device) -> Callable[[Tensor], Any]:
        """The graph, as a function of one input tensor on the device."""
        raise NotImplementedError

    def on(self, device: torch.device) -> Callable[[Tensor], Any]:
        """Like `open`, once for each device."""
        if device not in self._opened:
            self._opened[device] = self.open(device)
        return self._opened[device]

    def forward(self, images: Tensor) -> Any:
        return self.takes.in_batches(self.on(images.device), self.takes.arranged(self.name, images))

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_opened": {}}

    def as_network(self, facts: Sequence[Fact] = (), classes: tuple[str, ...] = ()) -> Network:
        """The network, with whatever the graph fixes about its preprocessing."""
        takes = self.takes
        shape = None
        origins = {}
        if takes.size:
            shape = (takes.channels or 3, *takes.size)
            origins["size"] = Origin.SAVED
        if not takes.dtype.is_floating_point:
            origins["normalise"] = Origin.SAVED
        text = f"{self.files.path.name} is {self.kind}, with the SHA-256 hash {self.digest[:16]}…."
        return Network(
            self.name, self, shape=shape, classes=classes, origins=origins, facts=(Fact("Weights", text), *facts)
        )
