"""The model that a suite is replayed on."""

from typing import Annotated, Self

from pydantic import model_validator

from fuzzlens.errors import SettingsError
from fuzzlens.settings.data_options import READ_OPTIONS
from fuzzlens.settings.model_and_data import ModelAndDataSettings
from fuzzlens.settings.numbers import Number
from fuzzlens.sweep.settings import UNUSED_SETTINGS

# A suite brings its own pictures and labels, and only the model's answers are read.
UNUSED_IN_REPLAY = (*UNUSED_SETTINGS, *READ_OPTIONS)


class ReplaySettings(ModelAndDataSettings):
    """A model, and how a suite's labels map to its classes."""

    unused = (*UNUSED_IN_REPLAY, "name", "random_seed")

    model: str = "lenet5"
    """The model to test: a bundled name, timm:NAME, torchvision:NAME, hf:NAME, library:NAME, file.py:callable, or an
    ONNX, .pt2 or TorchScript file."""
    batch_size: Annotated[int, Number(1, 65_536, whole=True)] | None = None
    """Images in one pass through the model. By default it suits their size and the device."""

    @model_validator(mode="after")
    def _refuse_unused(self) -> Self:
        for key in UNUSED_IN_REPLAY:
            if getattr(self, key) not in (None, ()):
                raise SettingsError(f"A replay reads only a suite and the model's answers. Remove {key}.")
        return self

    def require_same_task(self) -> None:
        """There is no data, and the suite's labels are matched when it is replayed."""
