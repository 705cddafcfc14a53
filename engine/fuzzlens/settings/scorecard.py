"""Everything that defines a scorecard."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ValidationInfo, field_validator, model_validator

from fuzzlens.errors import SettingsError
from fuzzlens.settings import bundled
from fuzzlens.settings.base import Component
from fuzzlens.settings.campaign import IN_MEMORY, CampaignSettings
from fuzzlens.settings.conditions import CONDITIONS, GRADED_WARPS, condition_names, known_members
from fuzzlens.settings.floors import as_floors, read_floors
from fuzzlens.settings.model_and_data import ModelAndDataSettings
from fuzzlens.settings.mutators import MutatorSettings, read_fill
from fuzzlens.settings.numbers import GREY_LEVEL, Number
from fuzzlens.settings.traffic import as_entries, read_traffic

SEVERITIES = (1, 2, 3, 4, 5)
# These describe a referee or neurons, and a scorecard has neither.
UNUSED_SETTINGS = ("only_layers", *(name for name in ModelAndDataSettings.model_fields if name.startswith("referee")))


class SweepSettings(ModelAndDataSettings):
    """What a scorecard and a diff share: a model, a set of images, and the conditions that each image goes through."""

    model: str = "lenet5"
    """The model under test: a bundled name, timm:NAME, torchvision:NAME, hf:NAME, library:NAME, file.py:callable, or an
    ONNX, .pt2 or TorchScript file."""
    data: str = "mnist:test"
    """The images: a bundled name, library:NAME, a folder, or a zip, CSV, npz, npy or idx file.
    A bundled model takes its own test set by default."""
    conditions: tuple[str, ...] = (*CONDITIONS, *GRADED_WARPS)
    """The conditions to measure. By default, all the built-in ones. One of your own is mine.py:function."""
    images: Annotated[int, Number(1, 10**9, whole=True)] | None = None
    """How many images to draw at random from the data. By default, all of them."""
    fill: Annotated[str, AfterValidator(read_fill)] = "auto"
    """What shows where a warp has moved the image away: reflect, black, white, or a colour such as #f0ebdc.
    Auto takes the data's own background if that is plain, and otherwise reflects."""
    batch_size: Annotated[int, Number(1, 65_536, whole=True)] | None = None
    """Images in one pass through the model. By default it suits their size and the device."""

    @model_validator(mode="before")
    @classmethod
    def _choose_data(cls, values: Any) -> Any:
        if not isinstance(values, Mapping) or "data" in values or not isinstance(values.get("model"), str):
            return values
        model = values["model"]
        if model not in bundled.MODELS:
            raise SettingsError(f"No data is given for {model}. Give the images to test it on (--data).")
        return {**values, "data": bundled.data_for(model)[0]}

    @field_validator("conditions", mode="before")
    @classmethod
    def _read_conditions(cls, conditions: Any, info: ValidationInfo) -> Any:
        if info.context and info.context["stored"]:
            return conditions  # a run opens even if this process lacks one of them
        names = condition_names(conditions)
        if not names:
            raise SettingsError("No condition is chosen. Choose at least one, such as fog, or leave them out for all.")
        return names

    @model_validator(mode="after")
    def _refuse_unused(self) -> Self:
        for key in UNUSED_SETTINGS:
            if getattr(self, key):
                raise SettingsError(f"Only the model's answers are read, so {key} would do nothing. Remove it.")
        return self

    def components(self) -> list[type[Component]]:
        return list(known_members(self.conditions))

    @property
    def unknown_components(self) -> list[str]:
        return [f"condition {name}" for name in self.conditions if name not in MutatorSettings.members]

    def for_loading(self) -> CampaignSettings:
        """The same model and data in the form that `ModelUnderTest` opens."""
        values = {**self.model_and_data, "referee": "none", "device": self.device, "batch_size": self.batch_size}
        return CampaignSettings.build(values)

    @property
    def in_memory(self) -> bool:
        """Whether the run rests on objects that only its Python caller has."""
        return self.model.startswith(IN_MEMORY) or self.data.startswith(IN_MEMORY)


class ScorecardSettings(SweepSettings):
    """One model's answers for a set of images: clean, and under each condition at five severities."""

    traffic: Annotated[tuple[str, ...], BeforeValidator(as_entries)] = ()
    """How common a condition is in your own traffic, for one expected accuracy: fog=10% spreads a tenth of the images
    over all severities, and fog:1..2=10% over those two. The other images are clean."""
    min_accuracy: Annotated[tuple[str, ...], BeforeValidator(as_floors)] = ()
    """Exit 3 if an accuracy is below this floor. 80% is for the clean images and every cell. clean=95%, fog=70%,
    fog:1..3=80% and traffic=90% are for those alone."""
    worst_case: bool = False
    """Also measure the accuracy under attack, against ε, the most that a pixel may change. It costs up to some
    thousands of passes for each image and ε."""
    eps: tuple[Annotated[float, Number(GREY_LEVEL, 1, pixels=True)], ...] = ()
    """The values of ε for the worst case, such as 8/255. By default, a ladder that suits the images."""
    attack_images: Annotated[int, Number(1, 100_000, whole=True)] = 100
    """How many of the images are attacked for the worst case."""
    attack_steps: Annotated[int, Number(1, 10_000, whole=True)] = 100
    """The steps of each run of APGD."""
    attack_queries: Annotated[int, Number(1, 100_000, whole=True)] = 1000
    """The queries of the Square attack."""

    @field_validator("eps", mode="before")
    @classmethod
    def _accept_one(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | float | int) else value

    @field_validator("eps")
    @classmethod
    def _sort(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(values)))

    @classmethod
    def of_campaign(cls, campaign: CampaignSettings) -> Self:
        """A scorecard of a campaign's model on its data."""
        left_out = ("referee", *UNUSED_SETTINGS)
        return cls.build({key: value for key, value in campaign.model_and_data.items() if key not in left_out})

    @model_validator(mode="after")
    def _require_agreement(self) -> Self:
        read_traffic(self.traffic, self.conditions)
        read_floors(self.min_accuracy, self.conditions, has_traffic=bool(self.traffic))
        for key in ("eps", "attack_images", "attack_steps", "attack_queries"):
            if not self.worst_case and getattr(self, key) != self.default_of(key):
                raise SettingsError(f"{key} belongs to the worst case, which is off. Ask for it too (--worst-case).")
        return self

    @property
    def title(self) -> str:
        return self.name or "Scorecard"
