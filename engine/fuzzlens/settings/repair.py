"""Everything that defines a repair."""

from typing import Annotated, Self

from pydantic import model_validator

from fuzzlens.errors import SettingsError
from fuzzlens.settings.data_options import DataOptions
from fuzzlens.settings.numbers import Number


class RepairSettings(DataOptions):
    """One retraining of a model on the findings of some campaigns. The data options describe its training data."""

    runs: tuple[str, ...] = ()
    """The campaigns whose confirmed findings are used. They must all have tested the same model."""
    data: str | None = None
    """The model's labelled training data. By default, the first campaign's profile data."""
    epochs: Annotated[int, Number(1, 1000, whole=True)] = 5
    """Passes over the training data."""
    rate: Annotated[float, Number(1e-7, 1)] = 0.001
    """Adam's learning rate at the start. It falls to zero along a cosine."""
    share: Annotated[float, Number(0.01, 0.5)] = 0.1
    """The share of each batch that is findings. The control sees real images there."""
    findings: Annotated[int, Number(4, 10**6, whole=True)] = 2000
    """The most findings to use. Half are trained on, and half held out."""
    fresh_inputs: Annotated[int, Number(1, 10**9, whole=True)] = 20_000
    """The budget of each fresh campaign, run afterwards on the original, the control and the repaired model."""

    @model_validator(mode="after")
    def _have_runs(self) -> Self:
        if not self.runs:
            raise SettingsError("No campaign is chosen. Choose at least one that has confirmed findings.")
        return self

    @property
    def title(self) -> str:
        return self.name or "Repair"
