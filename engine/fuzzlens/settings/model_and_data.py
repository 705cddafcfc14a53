"""What describes a user's own model and labels, in every kind of run that loads them."""

from typing import Any

from fuzzlens.settings.base import RunSettings
from fuzzlens.settings.data_options import SKIP as SKIP
from fuzzlens.settings.data_options import DataOptions
from fuzzlens.settings.data_options import read_mapping as read_mapping
from fuzzlens.settings.model_options import NORMALISATIONS as NORMALISATIONS
from fuzzlens.settings.model_options import OF_MODEL as OF_MODEL
from fuzzlens.settings.model_options import ModelOptions


class ModelAndDataSettings(DataOptions, ModelOptions):
    """The settings that adapt a model to its checkpoint and preprocessing, and labels to its classes."""

    @property
    def model_and_data(self) -> dict[str, Any]:
        """The settings that say which model, data and referee are meant."""
        own = [key for key in ModelAndDataSettings.model_fields if key not in RunSettings.model_fields]
        return {key: getattr(self, key) for key in ("model", "data", "referee", *own) if hasattr(self, key)}
