"""The types of the options that every function of the Python API takes. `fuzzlens run --help` describes each."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from fuzzlens.loading.objects import ImagesLike, LabelsLike, ModelLike
from fuzzlens.settings.components import Component
from fuzzlens.settings.model_options import ChannelOrder, Interpolation

PathLike: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str]
Size: TypeAlias = int | str | tuple[int, int]
Mutators: TypeAlias = str | Callable[..., Any] | Sequence[str | Mapping[str, Any] | Component | Callable[..., Any]]


class RunKeywords(TypedDict, total=False):
    name: str
    random_seed: int
    device: Literal["auto", "cpu", "cuda", "mps"]
    precision: Literal["auto", "float32", "bfloat16", "float16"]
    plugins: PathLike | Sequence[PathLike]


class ModelKeywords(TypedDict, total=False):
    """How a model is loaded and fed."""

    weights: PathLike
    weights_entry: str
    classes: PathLike | Sequence[str]
    size: Size
    crop: float | str
    interpolation: Interpolation
    normalise: str
    channels: ChannelOrder
    output: int | str
    output_kind: Literal["logits", "probabilities"]


class DataKeywords(TypedDict, total=False):
    """How images and their labels are read."""

    mapping: Names | Mapping[str, str | int]
    split: str
    labels_table: PathLike
    file_column: str | int
    label_column: str | int
    first_label: Literal[0, 1]


class RefereeKeywords(TypedDict, total=False):
    """The referee: a second model, `"learn"` to fit one from labelled images, or `"none"`."""

    referee: ModelLike
    referee_data: "ImagesLike | tuple[ImagesLike, LabelsLike]"
    referee_confidence: float
    referee_images: int
    referee_backbone: PathLike
    referee_weights: PathLike
    referee_weights_entry: str
    referee_size: Size
    referee_normalise: str
    referee_channels: ChannelOrder
    referee_output: int | str
