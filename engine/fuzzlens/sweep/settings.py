"""What the settings of a scorecard and of a diff share."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, model_validator

from fuzzlens.errors import SettingsError
from fuzzlens.messages import Fix
from fuzzlens.settings import bundled
from fuzzlens.settings.base import Flag
from fuzzlens.settings.conditions import CONDITIONS, GRADED_WARPS, NamesConditions
from fuzzlens.settings.model_and_data import ModelAndDataSettings, OneModelSettings
from fuzzlens.settings.model_options import split_weights
from fuzzlens.settings.numbers import Number
from fuzzlens.settings.transforms import read_fill

SEVERITIES = (1, 2, 3, 4, 5)
# These describe a referee or neurons, and a scorecard has neither.
UNUSED_SETTINGS = ("only_layers", *(name for name in ModelAndDataSettings.model_fields if name.startswith("referee")))


class SweepSettings(NamesConditions, OneModelSettings):
    """What a scorecard and a diff share: a model, a set of images, and the conditions that each image goes through."""

    unused = UNUSED_SETTINGS

    conditions: tuple[str, ...] = (*CONDITIONS, *GRADED_WARPS)
    """The conditions to measure. By default, all the built-in ones. One of your own is mine.py:function."""
    images: Annotated[int, Number(1, 10**9, whole=True)] | None = None
    """How many images, drawn at random, go through the conditions. By default, all of them. The clean accuracy
    rests on all, whatever this is."""
    fill: Annotated[str, AfterValidator(read_fill), Flag("auto|reflect|COLOUR")] = "auto"
    """What shows where a warp has moved the image away: reflect, black, white, or a colour such as #f0ebdc.
    Auto takes the data's own background if that is plain, and otherwise reflects."""
    batch_size: Annotated[int, Number(1, 65_536, whole=True)] | None = None
    """Images in one pass through the model. By default it suits their size and the device."""

    @model_validator(mode="before")
    @classmethod
    def _require_data(cls, values: Any) -> Any:
        model = values.get("model") if isinstance(values, Mapping) and "data" not in values else None
        if isinstance(model, str) and split_weights(model)[0] not in bundled.MODELS:
            raise SettingsError(f"No data is given for {model}.", Fix("give the images to test it on", "data"))
        return values


CONDITIONS_HELP = f"Conditions: {', '.join(SweepSettings.default_of('conditions'))}."
