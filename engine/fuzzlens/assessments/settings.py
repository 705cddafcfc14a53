"""Everything that defines an assessment."""

from typing import Annotated

from pydantic import Field

from fuzzlens.settings.base import Flag
from fuzzlens.settings.model_and_data import OneModelSettings
from fuzzlens.settings.numbers import Number


class AssessmentSettings(OneModelSettings):
    """A health check, an audit, a scorecard and a survey of one model on one set of images."""

    subcommand = "assess"

    data: str = "mnist:test"
    """The images: a bundled name, library:NAME, a folder, or a zip, CSV, npz, npy or idx file."""
    train_data: Annotated[str | None, Flag("T")] = None
    """The images that the model was trained on. The audit searches them for shortcuts, and for near-copies of the
    data's images."""
    referee: Annotated[str, Flag("MODEL|learn|none")] = "auto"
    """What checks that the survey's failures still show their labels: a second model; learn, to fit one from labelled
    images, with an 88 MB download; auto, for the bundled one if there is any; or none."""
    referee_confidence: Annotated[float, Number(0.5, 1)] = 0.9
    """How sure of the expected label the referee must be to confirm a finding."""
    images: Annotated[int, Number(1, 10**9, whole=True)] | None = None
    """How many images the scorecard measures. By default 100 to 1,000, by the speed of the model."""
    seconds: Annotated[float, Number(1, 10**7)] = 60
    """How long the survey searches."""
    diff: Annotated[str | None, Flag("RUN")] = None
    """A stored diff whose verdict the report includes."""
    note: Annotated[str, Field(max_length=5000), Flag("TEXT")] = ""
    """Your own words, at the head of the report."""
