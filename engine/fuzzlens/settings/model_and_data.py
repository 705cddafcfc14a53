"""What describes a user's own model and labels, in every kind of run that loads them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

from pydantic import model_validator

from fuzzlens.errors import SettingsError
from fuzzlens.messages import Fix
from fuzzlens.settings import bundled
from fuzzlens.settings.data_options import DataOptions, ReadOptions
from fuzzlens.settings.model_options import LATEST_RULES, ModelOptions, split_weights
from fuzzlens.settings.run import RunSettings


class ModelAndDataSettings(DataOptions, ModelOptions):
    """The settings that adapt a model to its checkpoint and preprocessing, and labels to its classes."""

    unused: ClassVar[tuple[str, ...]] = ()  # the inherited settings that would do nothing in this kind of run

    @model_validator(mode="after")
    def _refuse_unused(self) -> Self:
        for key in self.unused:
            if getattr(self, key) not in (None, self.default_of(key)):
                raise SettingsError(f"Only the model's answers are read, so {key} would do nothing. Remove it.")
        return self

    @property
    def read_options(self) -> ReadOptions:
        return replace(super().read_options, follows_old_rules=self.loading_rules < LATEST_RULES)

    @classmethod
    def takes(cls, key: str) -> bool:
        return key in cls.model_fields and key not in cls.unused

    @model_validator(mode="before")
    @classmethod
    def _let_data_follow_model(cls, values: Any) -> Any:
        """If no data is named, take the usual split of the data set that a bundled model was trained on."""
        if not isinstance(values, Mapping) or "data" in values or "data" not in cls.model_fields:
            return values
        model = values.get("model") or values.get("models")
        if model and isinstance(model, list | tuple):
            model = model[0]
        if isinstance(model, str):
            model, _ = split_weights(model)
        if not isinstance(model, str) or model not in bundled.MODELS:
            return values
        _, _, split = cls.default_of("data").partition(":")
        return {**values, "data": f"{bundled.MODELS[model].family}:{split}"}

    def require_same_task(self) -> None:
        values = dict(self)
        if not self.referee_weights and (reason := bundled.mismatch(values.get("referee", ""), values["data"])):
            raise SettingsError(reason.partition(" Choose ")[0], Fix("take the data's own referee", "referee", "auto"))
        if self.weights:
            return  # other weights may have taught the model any task
        profile_data = values.get("profile_data") or ""
        for model in values.get("models") or [values["model"]]:
            if reason := bundled.mismatch(model, values["data"]):
                raise SettingsError(reason)
            if bundled.mismatch(model, profile_data):
                problem = (
                    f"{profile_data} cannot show the usual range of the neurons of {model}, whose task is another."
                )
                raise SettingsError(problem, Fix("give its own training images", "profile_data"))

    @property
    def model_and_data(self) -> dict[str, Any]:
        """The settings that say which model, data and referee are meant."""
        own = [key for key in ModelAndDataSettings.model_fields if key not in RunSettings.model_fields]
        return {key: getattr(self, key) for key in ("model", "data", "referee", *own) if hasattr(self, key)}


class OneModelSettings(ModelAndDataSettings):
    """One model on one set of images, which is all that `ModelUnderTest` needs to open them."""

    model: str = "lenet5"
    """The model under test: a bundled name, timm:NAME, torchvision:NAME, hf:NAME, library:NAME, file.py:callable, or an
    ONNX, .pt2 or TorchScript file."""
    data: str = "mnist:test"
    """The images: a bundled name, library:NAME, a folder, or a zip, CSV, npz, npy or idx file.
    A bundled model takes its own test set by default."""

    @property
    def referee_source(self) -> str | None:
        return bundled.referee_for(dict(self).get("referee", "none"), self.model, self.data)

    @classmethod
    def like(cls, other: ModelAndDataSettings, **changes: Any) -> Self:
        """Settings of this kind for the model and the data of `other`, and for its referee if this kind has one."""
        values = {**other.model_and_data, "referee_confidence": dict(other).get("referee_confidence")}
        shared = {key: value for key, value in values.items() if cls.takes(key) and value is not None}
        return cls.build(shared | changes)
