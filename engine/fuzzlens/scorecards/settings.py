"""Everything that defines a scorecard."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, field_validator, model_validator

from fuzzlens.errors import SettingsError
from fuzzlens.messages import Fix
from fuzzlens.scorecards.entries import as_entries, as_floors, read_floors, read_traffic
from fuzzlens.settings.base import Flag
from fuzzlens.settings.numbers import GREY_LEVEL, Number
from fuzzlens.sweep.settings import SweepSettings


class ScorecardSettings(SweepSettings):
    """One model's answers for a set of images: clean, and under each condition at five severities."""

    subcommand = "scorecard"

    traffic: Annotated[tuple[str, ...], BeforeValidator(as_entries), Flag("NAME=SHARE")] = ()
    """How common a condition is in your own traffic, for one expected accuracy: fog=10% spreads a tenth of the images
    over all severities, and fog:1..2=10% over those two. The other images are clean."""
    min_accuracy: Annotated[tuple[str, ...], BeforeValidator(as_floors), Flag("[NAME=]SHARE")] = ()
    """Exit 3 if an accuracy is below this floor. 80% is for the clean images and every cell. clean=95%, fog=70%,
    fog:1..3=80% and traffic=90% are for those alone."""
    focus: bool = False
    """Measure on all the images only the conditions that could be among the three worst. The others stop after 50
    images or more, and have wider intervals."""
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

    @model_validator(mode="after")
    def _require_agreement(self) -> Self:
        if not self.conditions:
            raise SettingsError("No condition is chosen. Choose at least one, such as fog, or leave them out for all.")
        read_traffic(self.traffic, self.conditions)
        read_floors(self.min_accuracy, self.conditions, has_traffic=bool(self.traffic))
        if self.focus and self.min_accuracy:
            raise SettingsError("A floor needs every image under every condition, which a focus would cut short.")
        for key in ("eps", "attack_images", "attack_steps", "attack_queries"):
            if not self.worst_case and getattr(self, key) != self.default_of(key):
                raise SettingsError(
                    f"{key} belongs to the worst case, which is off.", Fix("ask for it too", "worst_case")
                )
        return self
