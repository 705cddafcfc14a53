"""Calling a user's function as a mutator: in the form that it takes, with its randomness seeded, and checked."""

import math
import random
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fuzzlens.errors import SettingsError, describe
from fuzzlens.models.pixels import grey, to_bytes, to_device, to_host, to_unit
from fuzzlens.models.transfers import send
from fuzzlens.mutators.base import Mutator, Parameters, Target
from fuzzlens.records import Fact
from fuzzlens.settings.mutators import FunctionSettings, MutatorSettings, signature_of

_TRIAL_SEVERITY = 3.0
_TRIAL_KEYS = range(8)
# Noise that was not clipped strays a little outside [0, 1]. Pixels on another scale stray far.
_MOST_MEAN_OVERSHOOT = 0.2  # in a trial, whose image has every grey level equally often
_MOST_OVERSHOOT = 10
_MOST_DISAGREEMENT = 0.02  # between a function's results in two forms, as a share of the pixel range
_random_state_lock = threading.RLock()


@dataclass(frozen=True)
class _ImageForm:
    """One way to hand a function an image. `make` takes uint8 `[H, W, C]`; `annotation` is what asks for the form."""

    description: str
    annotation: str
    make: Callable[[np.ndarray], Any]


def _as_batch(image: np.ndarray) -> Tensor:
    return to_unit(to_device(image[None], torch.device("cpu")))


def _as_array(image: np.ndarray) -> np.ndarray:
    return (image[..., 0] if image.shape[2] == 1 else image).copy()


_BATCH = _ImageForm("an N×C×H×W tensor from 0 to 1", "Tensor", _as_batch)
_ARRAY = _ImageForm("one array of bytes, as Pillow gives it", "ndarray", _as_array)
_FORMS = (
    _BATCH,
    _ImageForm("one Pillow image", "Image", lambda image: Image.fromarray(_as_array(image))),
    _ARRAY,
    _ImageForm("one C×H×W tensor from 0 to 1", "Tensor", lambda image: _as_batch(image)[0]),
)
_known_forms: WeakKeyDictionary[type, dict[tuple[int, ...], _ImageForm]] = WeakKeyDictionary()  # by the images' shape


class _BadResultError(Exception):
    """What is wrong with a function's result, as it reads after the function's name."""


class FunctionMutator(Mutator, settings=FunctionSettings):
    """Calls a function once for each image, on the host, so that a result depends on nothing but its own key."""

    settings: FunctionSettings

    def apply(self, x: Tensor, parameters: Parameters, target: Target) -> Tensor:
        images = to_host(to_bytes(x))
        keys = parameters.host("key")
        severities = parameters.host("severity") if self.settings.has_severity() else np.ones(len(images))
        results = []
        with _keeping_random_state():
            for image, key, severity in zip(images, keys, severities, strict=True):
                results.append(self._changed(image, int(key), float(severity)))
        return send(torch.stack(results), x.device) if results else x

    def _changed(self, image: np.ndarray, key: int, severity: float) -> Tensor:
        if severity == 0:
            return _as_batch(image)[0]
        form = self.form_for(image.shape)
        try:
            return self._call(form, image, key, severity)
        except _BadResultError as error:
            at = f"At severity {severity:.3g}, the" if self.settings.has_severity() else "The"
            raise SettingsError(f"{at} mutator {self.settings.name} {error}") from error.__cause__

    def _call(self, form: _ImageForm, image: np.ndarray, key: int, severity: float) -> Tensor:
        """The function's result for a uint8 `[H, W, C]` image, as `[C, H, W]` floats that are about in [0, 1]."""
        arguments: dict[str, Any] = {}
        if "severity" in self.settings.arguments:
            arguments["severity"] = math.ceil(severity) if self._annotation("severity") == "int" else severity
        if "rng" in self.settings.arguments:
            arguments["rng"] = np.random.default_rng(key)
        random.seed(key)
        np.random.seed(key)
        torch.default_generator.manual_seed(key)
        try:
            with torch.no_grad():
                result = type(self.settings).function(form.make(image), **arguments)
        except Exception as error:
            raise _BadResultError(f"raised {describe(error)}.") from error
        # NumPy accepts a tensor, and then works along other axes than its caller meant.
        if form.annotation == "Tensor" and isinstance(result, np.ndarray) and not self._asks_for(form):
            raise _BadResultError("returned an array for a tensor.")
        return _checked(_to_pixels(result, takes_tensors=form.annotation == "Tensor"), image.shape)

    def _annotation(self, argument: str | None = None) -> str:
        """The annotation of an argument, by default of the first, as text. It is empty if there is none."""
        with suppress(ValueError, StopIteration):
            parameters = signature_of(type(self.settings).function).parameters
            annotation = parameters[argument or next(iter(parameters))].annotation
            return getattr(annotation, "__name__", str(annotation))
        return ""

    def _asks_for(self, form: _ImageForm) -> bool:
        return form.annotation.lower() in self._annotation().lower()

    def form_for(self, shape: tuple[int, ...]) -> _ImageForm:
        """The form that the function's annotation asks for, or else the first in which it works on such images."""
        known = _known_forms.setdefault(type(self.settings), {})
        if shape not in known:
            with _keeping_random_state():
                known[shape] = self._find_form(_trial_image(shape))
        return known[shape]

    def _find_form(self, image: np.ndarray) -> _ImageForm:
        failures = []
        for form in [form for form in _FORMS if self._asks_for(form)] or _FORMS:
            try:
                first, second = (self._trial_results(form, image) for _ in range(2))
            except _BadResultError as error:
                failures.append((form, str(error)))
                continue
            if not torch.equal(first, second):
                raise SettingsError(
                    f"The mutator {self.settings.name} gives another result each time, so its findings could not be "
                    "replayed. Draw from torch, numpy.random or random, which are seeded, or take an argument rng."
                )
            return form
        raise SettingsError(self._why_no_form(failures))

    def _trial_results(self, form: _ImageForm, image: np.ndarray) -> Tensor:
        results = torch.stack([self._call(form, image, key, _TRIAL_SEVERITY) for key in _TRIAL_KEYS])
        if _overshoot(results).mean() > _MOST_MEAN_OVERSHOOT:
            raise _range_error(results)
        # torchvision's transforms hand back whatever they cannot work on.
        if form is _ARRAY and not self._asks_for(form) and (results == _as_batch(image)).all():
            raise _BadResultError("left it unchanged.")
        return results

    def _why_no_form(self, failures: list[tuple[_ImageForm, str]]) -> str:
        name = self.settings.name
        if len({reason for _, reason in failures}) == 1:
            return f"The mutator {name} {failures[0][1]}"
        # A function that ran and returned something was probably given the form that it expects.
        returned = [failure for failure in failures if failure[1].startswith("returned")]
        tried = " ".join(f"Given {form.description}, it {reason}" for form, reason in (returned or failures)[:3])
        return f"Cannot use the mutator {name}. {tried}"

    def facts(self, shape: tuple[int, ...]) -> list[Fact]:
        """How the function is called on images of this height, width and channels. Raises if it does not work."""
        settings = self.settings
        form = self.form_for(shape)
        text = f"{settings.name} is {settings.plugin or 'a Python object'}. It is given {form.description}."
        if not settings.has_severity():
            text += " It takes no severity, so it is always as strong."
        facts = [Fact("Own mutators", text)]
        if form is _BATCH and not self._asks_for(form) and self._differs_as_array(_trial_image(shape)):
            text = (
                f"The mutator {settings.name} does one thing to a tensor and another to an array, and is given a "
                "tensor. To say which it takes, annotate its first argument with torch.Tensor or numpy.ndarray."
            )
            facts.append(Fact("Own mutators", text, doubtful=True))
        return facts

    def trial(self, shape: tuple[int, ...]) -> np.ndarray:
        """What it makes of one fixed image of this shape, as uint8 `[1, H, W, C]`."""
        with _keeping_random_state():
            return to_host(to_bytes(self._changed(_trial_image(shape), 0, _TRIAL_SEVERITY)[None].clamp(0, 1)))

    def _differs_as_array(self, image: np.ndarray) -> bool:
        with _keeping_random_state():
            try:
                of_array = self._trial_results(_ARRAY, image).clamp(0, 1)
            except _BadResultError:
                return False
            of_batch = self._trial_results(_BATCH, image).clamp(0, 1)
        return bool((of_array - of_batch).abs().mean() > _MOST_DISAGREEMENT)


def function_facts(members: Iterable[type[MutatorSettings]], shape: tuple[int, ...]) -> list[Fact]:
    """The account of those of these mutators that are functions. Raises if one does not work on such images."""
    functions = [member for member in members if issubclass(member, FunctionSettings)]
    return [fact for member in functions for fact in FunctionMutator(member()).facts(shape)]


def _trial_image(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


@contextmanager
def _keeping_random_state() -> Iterator[None]:
    """Give the three global random generators back as they were."""
    with _random_state_lock, torch.random.fork_rng(devices=[]):
        python_state = random.getstate()
        numpy_state = np.random.get_state()
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def _to_pixels(result: Any, *, takes_tensors: bool) -> Tensor:
    """A function's result as floats on the scale of 0 to 1, with its channels first if it has any."""
    if isinstance(result, Image.Image):
        result = np.asarray(result.convert("L" if result.mode in ("1", "L") else "RGB"))
        takes_tensors = False
    if isinstance(result, np.ndarray) and result.dtype.kind in "biuf":
        pixels = torch.from_numpy(result.astype(np.float32))
        is_on_unit_scale = result.dtype.kind in "bf" and (takes_tensors or pixels.max() <= 1)
        if not takes_tensors and pixels.ndim == 3:
            pixels = pixels.permute(2, 0, 1)
        return pixels if is_on_unit_scale else pixels / 255
    if isinstance(result, Tensor):
        pixels = result.detach().as_subclass(Tensor).cpu()
        return pixels / 255 if pixels.dtype == torch.uint8 else pixels.float()
    returned = "nothing" if result is None else f"a {type(result).__name__}"
    raise _BadResultError(f"returned {returned}. It must return the changed image.")


def _checked(pixels: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The pixels as `[C, H, W]`, for an image of this height, width and channels."""
    height, width, channels = shape
    returned_shape = tuple(pixels.shape)
    if pixels.ndim == 2:
        pixels = pixels[None]
    elif pixels.ndim == 4 and len(pixels) == 1:
        pixels = pixels[0]
    if pixels.ndim != 3 or len(pixels) not in (1, 3) or pixels.shape[1:] != (height, width):
        raise _BadResultError(
            f"returned the shape {returned_shape} for an image of {height}×{width} pixels. "
            "It must keep the size, so resize or pad its result."
        )
    if not pixels.isfinite().all():
        raise _BadResultError("returned NaN or infinity.")
    if _overshoot(pixels).max() > _MOST_OVERSHOOT:
        raise _range_error(pixels)
    if len(pixels) != channels:
        pixels = grey(pixels[None])[0].expand(channels, -1, -1)
    return pixels


def _overshoot(pixels: Tensor) -> Tensor:
    return (pixels - pixels.clamp(0, 1)).abs()


def _range_error(pixels: Tensor) -> _BadResultError:
    return _BadResultError(
        f"returned values from {pixels.min():.3g} to {pixels.max():.3g}, where black is 0 and white is 1. "
        "It must keep the range that it is given, so clip its result, and do not normalise it."
    )
