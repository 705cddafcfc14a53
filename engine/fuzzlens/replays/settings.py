"""The model that a suite is replayed on."""

from typing import Annotated

from fuzzlens.settings.data_options import READ_OPTIONS
from fuzzlens.settings.model_and_data import ModelAndDataSettings
from fuzzlens.settings.numbers import Number
from fuzzlens.sweep.settings import UNUSED_SETTINGS


class ReplaySettings(ModelAndDataSettings):
    """A model, and how a suite's labels map to its classes."""

    # A suite brings its own pictures and labels, and only the model's answers are read.
    unused = (*UNUSED_SETTINGS, *READ_OPTIONS, "name", "random_seed")

    model: str = "lenet5"
    """The model to test: a bundled name, timm:NAME, torchvision:NAME, hf:NAME, library:NAME, file.py:callable, or an
    ONNX, .pt2 or TorchScript file."""
    batch_size: Annotated[int, Number(1, 65_536, whole=True)] | None = None
    """Images in one pass through the model. By default it suits their size and the device."""

    def require_same_task(self) -> None:
        """There is no data, and the suite's labels are matched when it is replayed."""
