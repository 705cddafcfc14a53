"""The settings that say how to read a user's data, and which class each of its labels stands for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Literal

from pydantic import ValidationInfo, field_validator

from fuzzlens.settings.base import Flag
from fuzzlens.settings.run import RunSettings
from fuzzlens.text import normalise_name

SKIP = "skip"  # the class of a label whose images are left out
NO_TABLE = "none"  # the labels table of data whose tables are all to be ignored
ALL_SPLITS = "all"  # the split of data that is to be read whole
# Each word for a split, with the standard name of that split.
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainset", "trainval"), "train"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "valset", "dev"), "val"),
}

Purpose = Literal["test", "training", "profile"]


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said about how to read a source of data. `DataOptions` describes each field.

    Attributes:
        follows_old_rules: for a run of an earlier format, which goes on with data that a new run would refuse.
    """

    split: str | None = None
    labels_table: str | None = None
    file_column: str | None = None
    label_column: str | None = None
    first_label: int | None = None
    follows_old_rules: bool = False

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name in READ_OPTIONS if (value := getattr(self, name)) is not None}

    @property
    def one_split(self) -> str | None:
        """The split, unless all are asked for. In an earlier format, `all` was a name like any other."""
        return None if self.split == ALL_SPLITS and not self.follows_old_rules else self.split

    def over(self, defaults: "ReadOptions") -> "ReadOptions":
        """These options, with `defaults` wherever they say nothing."""
        follows_old_rules = self.follows_old_rules or defaults.follows_old_rules
        return replace(defaults, **self.given, follows_old_rules=follows_old_rules)


NO_OPTIONS = ReadOptions()
READ_OPTIONS = tuple(field.name for field in fields(ReadOptions) if field.name != "follows_old_rules")
OF_DATA = ("mapping", *READ_OPTIONS)  # the settings that describe the data


def read_mapping(pairs: Iterable[str]) -> dict[str, str]:
    """The class of each label, from texts such as `cats=0`."""
    mapping = {}
    for pair in pairs:
        label, _, target = pair.rpartition("=")
        if not label.strip() or not target.strip():
            raise ValueError("write each as LABEL=CLASS, as in cats=0")
        mapping[label.strip()] = target.strip()
    return mapping


class DataOptions(RunSettings):
    """What is known about the data besides its name."""

    mapping: Annotated[tuple[str, ...], Flag("LABEL=CLASS")] = ()
    """Which class a folder or label stands for, as cats=0 or cats=tabby. With cats=skip its images are left out."""
    split: Annotated[str | None, Flag("NAME")] = None
    """The part of the data to read: train, val, test, a folder's name, a value of the table's split column, or all."""
    labels_table: Annotated[str | None, Flag("FILE|none")] = None
    """The table that gives the labels: a path, or a name inside the data's folder or zip. With none, none is read."""
    file_column: Annotated[str | None, Flag("TITLE|N")] = None
    """The table's column of file names: its title, or its number counted from 1."""
    label_column: Annotated[str | None, Flag("TITLE|N")] = None
    """The table's column of labels: its title, or its number counted from 1. In an npz file, the array's name."""
    first_label: Annotated[int | None, Flag("0|1")] = None
    """The number that the labels give to the model's first class: 1 if they are counted from 1. By default, 0."""

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self, name) for name in READ_OPTIONS})

    @field_validator("split", "labels_table", "file_column", "label_column", mode="before")
    @classmethod
    def _accept_number_or_blank(cls, value: Any) -> Any:
        if isinstance(value, str | int):
            return str(value).strip() or None
        return value

    @field_validator("first_label")
    @classmethod
    def _check_first_label(cls, value: int | None) -> int | None:
        if value not in (None, 0, 1):
            raise ValueError("give 0 or 1")
        return value

    @field_validator("mapping", mode="before")
    @classmethod
    def _accept_text_or_table(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            return [f"{label}={target}" for label, target in value.items()]
        return [value] if isinstance(value, str) else value

    @field_validator("mapping")
    @classmethod
    def _check_mapping(cls, pairs: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        by_label: dict[str, str] = {}
        is_stored = bool(info.context and info.context["stored"])  # in a stored run, the last pair counted
        for pair in pairs:
            (label,) = read_mapping([pair])
            earlier = by_label.get(normalise_name(label))
            if earlier and not is_stored:
                raise ValueError(f"the label {label!r} is given twice, as {earlier} and {pair}. Keep one")
            by_label[normalise_name(label)] = pair
        return tuple(by_label.values())
