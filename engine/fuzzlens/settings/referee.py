"""The settings of a referee that is learnt from labelled images, and of any referee's calibration."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import field_validator, model_validator

from fuzzlens.errors import SettingsError
from fuzzlens.messages import Fix
from fuzzlens.settings.base import Flag
from fuzzlens.settings.numbers import Number
from fuzzlens.settings.run import RunSettings

LEARN = "learn"  # the value of `referee` that asks for one to be learnt
DEFAULT_BACKBONE = "timm/vit_small_patch14_dinov2.lvd142m"
DEFAULT_BACKBONE_MEGABYTES = 88
OF_LEARNING = ("referee_data", "referee_images", "referee_backbone")
_OF_A_TRAINED_REFEREE = tuple(
    f"referee_{key}" for key in ("weights", "weights_entry", "normalise", "channels", "output")
)
_LEARN_ONE = Fix("have a referee learnt", "referee", LEARN)


class RefereeOptions(RunSettings):
    """Which images a referee is learnt from or calibrated on, and which backbone a learnt one rests on."""

    # Why this kind of run cannot have a learnt referee, and what to do instead. It is empty if it can.
    why_no_learnt_referee: ClassVar[str] = ""

    referee_data: Annotated[str | None, Flag("D")] = None
    """Labelled images for a learnt referee to learn from: by default the profile data, or else the data itself.
    Any other referee is calibrated on them: by default on the data."""
    referee_images: Annotated[Annotated[int, Number(16, 20_000, whole=True)] | None, Flag("N")] = None
    """How many of those images to use. By default a learnt referee takes 500, or 10 of each class if that is more."""
    referee_backbone: Annotated[str | None, Flag("NAME|FOLDER")] = None
    """The pretrained vision model that a learnt referee rests on: the Hugging Face name, or the folder, of a timm or
    transformers model. By default timm's small DINOv2, an 88 MB download."""

    @field_validator(*OF_LEARNING, mode="before")
    @classmethod
    def _accept_blank(cls, value: Any) -> Any:
        return None if value == "" else value

    @model_validator(mode="after")
    def _refuse_what_the_referee_cannot_use(self) -> Self:
        referee = dict(self).get("referee")
        if referee is None:
            return self  # this kind of run has no referee, and refuses all such settings itself
        if referee == LEARN:
            if self.why_no_learnt_referee:
                raise SettingsError(self.why_no_learnt_referee)
            self._refuse(_OF_A_TRAINED_REFEREE, "A setting does not apply to a learnt referee.")
        elif getattr(self, "referee_source", referee) in (None, "none"):
            self._refuse(OF_LEARNING, "A setting needs a referee, and this run has none.", _LEARN_ONE)
        else:
            self._refuse(("referee_backbone",), "Only a learnt referee has a backbone.", _LEARN_ONE)
        return self

    def _refuse(self, fields: tuple[str, ...], reason: str, *other_fixes: Fix) -> None:
        """Raise for the first of these fields that is set."""
        for field in fields:
            if getattr(self, field) is not None:
                raise SettingsError(reason, Fix("leave it out", field), *other_fixes)

    @property
    def learns_referee(self) -> bool:
        return dict(self).get("referee") == LEARN

    @property
    def backbone_source(self) -> str:
        return self.referee_backbone or DEFAULT_BACKBONE
