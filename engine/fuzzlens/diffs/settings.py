"""Everything that defines a diff."""

from typing import Annotated, Any, Literal, Self

from pydantic import ValidationError, ValidationInfo, field_validator, model_validator

from fuzzlens.errors import SettingsError
from fuzzlens.messages import Fix
from fuzzlens.settings import bundled
from fuzzlens.settings.base import Flag
from fuzzlens.settings.model_options import OF_MODEL, ChannelOrder, Interpolation, ModelOptions, split_weights
from fuzzlens.settings.numbers import read_share
from fuzzlens.sweep.settings import UNUSED_SETTINGS, SweepSettings

NEW = "new_"  # starts the name of each setting that describes the new model
MODEL_OPTIONS = tuple(key for key in OF_MODEL if key not in UNUSED_SETTINGS)
# Without labels, a faithful copy still answers differently where two classes nearly tie.
TOLERANCE_WITHOUT_LABELS = 0.01


class DiffSettings(SweepSettings):
    """An old and a new model's answers for the same images: clean, and under each condition at five severities."""

    subcommand = "diff"
    takes_none = True

    model: str = "lenet5"
    """The old model: a bundled name, timm:NAME, torchvision:NAME, hf:NAME, library:NAME, file.py:callable, or an
    ONNX, .pt2 or TorchScript file."""
    conditions: tuple[str, ...] = SweepSettings.default_of("conditions")
    """The conditions to compare the models under: by default all the built-in ones, or none for the clean images alone.
    One of your own is mine.py:function."""
    new_model: str | None = None
    """The new model. By default it is the old one, with whatever the other --new flags change."""
    new_weights: Annotated[str | None, Flag("FILE")] = None
    """A checkpoint to load into the new model."""
    new_weights_entry: Annotated[str | None, Flag("KEY")] = None
    """Which weights to take from the new checkpoint, if it has several sets."""
    new_classes: Annotated[str | None, Flag("FILE|a,b")] = None
    """The new model's class names in the order of its outputs. The two models' classes are matched by name."""
    new_size: Annotated[str | None, Flag("N|HxW")] = None
    """The image size that the new model was trained on, if it is not the old one's."""
    new_crop: Annotated[str | None, Flag("SHARE|squash|border")] = None
    """How an image gets that size, if it is not as for the old model."""
    new_interpolation: Annotated[Interpolation | None, Flag("NAME")] = None
    """How an image is resampled for the new model, if it is not as for the old one."""
    new_normalise: Annotated[str | None, Flag("NAME|MEAN/STD", "--new-normalize")] = None
    """What the new model's training did to pixels, if it is not what the old one's did."""
    new_channels: Annotated[ChannelOrder | None, Flag("rgb|bgr")] = None
    """The order of the colours that the new model takes, if it is not the old one's."""
    new_output: Annotated[str | None, Flag("INDEX|KEY")] = None
    """Where the new model's class scores are, if it returns several things."""
    new_output_kind: Annotated[Literal["logits", "probabilities"] | None, Flag("logits|probabilities")] = None
    """What the new model's class scores are. By default it is found by trial."""
    tolerance: Annotated[float | None, Flag("SHARE")] = None
    """A difference counts only if it is clearly larger than this share of the inputs, as in 2% or 0.02.
    By default it is 0, or 1% for images without labels."""
    fail_if_worse: bool = False
    """Exit 3 if the new model is clearly worse anywhere, or if too little was tested."""

    @field_validator(*(NEW + key for key in MODEL_OPTIONS), mode="before")
    @classmethod
    def _read_as_for_the_old_model(cls, value: Any, info: ValidationInfo) -> Any:
        key = str(info.field_name).removeprefix(NEW)
        try:
            return getattr(ModelOptions.model_validate({key: value}), key)
        except ValidationError as error:
            raise SettingsError(cls._explain({**error.errors()[0], "loc": [info.field_name]})) from None

    @field_validator("tolerance", mode="before")
    @classmethod
    def _read_tolerance(cls, value: Any) -> float | None:
        if value is None or value == "":
            return None
        share = read_share(value)
        if share == 1:
            raise ValueError("that is 100%, which no difference can exceed. For one point of accuracy, write 1%")
        return share

    @model_validator(mode="after")
    def _refuse_empty_new_model(self) -> Self:
        if self.new_model is not None and not self.new_model.strip():
            raise SettingsError(
                "The new model is empty, as an unset shell variable would be. Name it, or leave it out."
            )
        return self

    def require_same_task(self) -> None:
        super().require_same_task()
        if not any(value for key, value in self if key.startswith(NEW)):
            raise SettingsError(
                "No new model is given, so the old one would be compared with itself.",
                Fix("give one", "new_model"),
                Fix("another checkpoint", "new_weights"),
            )
        if self.new_model and not self.new_weights and (reason := bundled.mismatch(self.new_model, self.data)):
            raise SettingsError(reason)

    @property
    def new_source(self) -> str:
        return self.new_model or self.model

    @property
    def is_same_architecture(self) -> bool:
        return split_weights(self.new_source)[0] == split_weights(self.model)[0]

    @property
    def new_options(self) -> dict[str, Any]:
        """The new model's own settings, under the names that they have for any model."""
        options = {key: getattr(self, NEW + key) for key in MODEL_OPTIONS}
        if self.new_model is None and self.new_weights is None:
            options["weights"] = self.weights
            options["weights_entry"] = self.new_weights_entry or self.weights_entry
        return {**options, "loading_rules": self.loading_rules}
