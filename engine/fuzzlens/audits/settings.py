"""Everything that defines an audit."""

from typing import Annotated, Any

from pydantic import field_validator

from fuzzlens.settings.base import Flag
from fuzzlens.settings.model_and_data import OneModelSettings


class AuditSettings(OneModelSettings):
    """A look at one model's mistakes on unchanged images, and at their causes."""

    subcommand = "audit"
    unused = ("only_layers",)

    train_data: Annotated[str | None, Flag("T")] = None
    """The images that the model was trained on, named like the data. They are searched for shortcuts, and for
    near-copies of the data's images."""
    referee: Annotated[str, Flag("MODEL|learn|none")] = "auto"
    """A second opinion on the labels, whose features also group the images: a model; learn, to fit one from labelled
    images, with an 88 MB download; auto, for the bundled one if there is any; or none."""

    @field_validator("train_data", mode="before")
    @classmethod
    def _accept_blank(cls, value: Any) -> Any:
        return None if value == "" else value
