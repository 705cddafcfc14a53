"""The list of a suite's cases, which its file holds as `suite.json` beside the pictures."""

from typing import Annotated, Final, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

FORMAT: Final = "fuzzlens-suite"
VERSION: Final = 1
MANIFEST = "suite.json"
MAX_CASES = 50_000
MAX_SIDE = 2048
MAX_MANIFEST_BYTES = 100 * 2**20
OF_FEEDING = ("size", "normalise", "channels")  # the settings of the old model that a suite keeps

_Name = Annotated[str, Field(min_length=1, max_length=1000)]
_Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
_Id = Annotated[int, Field(ge=0, lt=2**63)]


class _Plain(BaseModel):
    """Keys that a later release adds to this version of the format are ignored."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)


class Case(_Plain):
    """One finding.

    Attributes:
        id: its id in the run, which names its picture.
        seed: the id of the image that it was made from. None if it was generated.
        label, mistaken_for: the names of its true class and of the old model's answer.
        needs: the mutators that the failure cannot do without, and `cause` the same in words.
        severity: that of those mutators together, if they all have one.
        lineage: every mutation with its parameters, to be read by people.
    """

    id: _Id
    seed: _Id | None
    label: _Name
    mistaken_for: _Name
    verdict: _Name
    needs: list[_Name]
    cause: str
    severity: float | None
    lineage: str

    @property
    def picture(self) -> str:
        return f"cases/{self.id:06}.png"

    @property
    def seed_picture(self) -> str | None:
        return None if self.seed is None else f"seeds/{self.seed:06}.png"


class SuiteOrigin(_Plain):
    """Where the findings came from. It has names, and no paths.

    Attributes:
        model_settings: the size, the normalisation and the order of colours that the run gave to its model, if any.
        weights: a hash of that model's weights. Older suites have none.
        resized_to: the sizes to which that model resampled the pictures. None if that is not known.
    """

    run: str
    model: str
    data: str
    model_settings: dict[str, str]
    fuzzlens: str
    weights: str = ""
    resized_to: list[str] | None = None


class Manifest(_Plain):
    """All that a suite knows besides its pictures.

    Attributes:
        classes: the old model's classes, in the order of its outputs. They are numbers if it had no names.
        is_labelled: if not, each case's label is the old model's answer for its seed.
        is_framed: whether the pictures were made from image files that were cropped for the old model already.
    """

    format: Literal["fuzzlens-suite"]
    version: Literal[1]
    origin: SuiteOrigin
    classes: list[_Name]
    image_shape: tuple[_Side, _Side, Literal[1, 3]]  # height, width, channels
    is_labelled: bool
    is_framed: bool
    cases: Annotated[list[Case], Field(max_length=MAX_CASES)]

    @model_validator(mode="after")
    def _require_consistency(self) -> Self:
        classes = set(self.classes)
        if len(classes) < len(self.classes):
            raise ValueError("a class is listed twice")
        ids = set()
        for case in self.cases:
            if case.id in ids:
                raise ValueError(f"case {case.id} is listed twice")
            ids.add(case.id)
            if case.label not in classes:
                raise ValueError(f"case {case.id} has the label {case.label!r}, which is not among the classes")
        return self
