"""The settings that say how to read a user's data, and which class each of its labels stands for."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import field_validator

from fuzzlens.settings.base import Flag, RunSettings

OF_DATA = ("mapping",)  # the settings that describe the data
SKIP = "skip"  # the class of a label whose images are left out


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

    mapping: Annotated[tuple[str, ...], Flag("LABEL=CLASS", ("--map",))] = ()
    """Which class a folder or label stands for, as cats=0 or cats=tabby. With cats=skip its images are left out."""

    @field_validator("mapping", mode="before")
    @classmethod
    def _accept_text_or_table(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            return [f"{label}={target}" for label, target in value.items()]
        return [value] if isinstance(value, str) else value

    @field_validator("mapping")
    @classmethod
    def _check_mapping(cls, pairs: tuple[str, ...]) -> tuple[str, ...]:
        read_mapping(pairs)
        return pairs
