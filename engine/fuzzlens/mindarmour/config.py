"""MindArmour's `mutate_config`: checking it as MindArmour 1.1 does, and importing it as a campaign's mutators."""

import ast
import json
import math
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

from fuzzlens.errors import SettingsError, describe
from fuzzlens.mindarmour.methods import ATTACKS, IMAGE_METHODS, NORMS, PIXEL_METHODS, defaults_of, in_our_terms
from fuzzlens.settings.mutators import MutatorSettings

_METHODS = (*IMAGE_METHODS, *ATTACKS)
# The limits that a parameter must lie strictly between.
_LIMITS = {
    "x_bias": (-1, 1),
    "y_bias": (-1, 1),
    "nb_iter": (0, 100_000),
    "eps": (0, 1),
    "alpha": (0, 1),
    "eps_iter": (0, 1),
    "prob": (0, 1),
}
_MAX_CHARACTERS = 100_000
_PROMPT = re.compile(r"^\s*(>>>|\.\.\.)", re.MULTILINE)
_LIST_OF_DICTS = re.compile(r"\[\s*(#.*\s*)*\{")  # comments may stand between the bracket and the brace
_JSON_BOOLEAN = re.compile(r"\b(true|false)\b")


@dataclass(frozen=True)
class ConfigEntry:
    """One checked entry of a `mutate_config`.

    `params` has a list of values to draw from for every parameter of the method, an image method's `auto_param` too.
    """

    method: str
    params: dict[str, list[Any]]


def read_config(config: Any) -> list[ConfigEntry]:
    """The entries of a `mutate_config`. A wrong one raises the TypeError, KeyError or ValueError of MindArmour."""
    if not isinstance(config, list):
        raise TypeError(f"mutate_config must be a list, not {type(config).__name__}.")
    entries = [_read_entry(entry) for entry in config]
    if not any(entry.method in PIXEL_METHODS for entry in entries):
        raise ValueError(f"mutate_config must have one of the pixel methods: {', '.join(PIXEL_METHODS)}.")
    return entries


def _read_entry(entry: Any) -> ConfigEntry:
    if not isinstance(entry, dict):
        raise TypeError(f"Each entry of mutate_config must be a dict, not {type(entry).__name__}.")
    if set(entry) != {"method", "params"}:
        raise KeyError(f"Each entry of mutate_config has the keys 'method' and 'params', not {list(entry)}.")
    method = entry["method"]
    params = entry["params"]
    if not isinstance(method, str) or method not in _METHODS:
        raise ValueError(f"Unknown method {method!r}. Choose from: {', '.join(_METHODS)}.")
    if not isinstance(params, dict):
        raise TypeError(f"The params of {method} must be a dict, not {type(params).__name__}.")
    defaults = defaults_of(method)
    for key, values in params.items():
        if key not in defaults:
            raise ValueError(f"{method} has no parameter {key!r}. Choose from: {', '.join(defaults)}.")
        if not isinstance(values, list):
            raise TypeError(f"{method}'s {key} must be a list of values, such as [{values!r}].")
        if not values:
            raise ValueError(f"{method}'s {key} is an empty list. Give at least one value.")
        for value in values:
            _check_value(method, key, value)
    return ConfigEntry(method, {key: params.get(key, [default]) for key, default in defaults.items()})


def _check_value(method: str, key: str, value: Any) -> None:
    setting = f"{method}'s {key} = {value!r}"
    if key == "bounds":
        _check_bounds(setting, value)
    elif key == "norm_level":
        if value not in list(NORMS):  # as a list, since the value may be unhashable
            raise ValueError(f"{setting} must be 1, 2, 'l1', 'l2' or 'inf'.")
    elif key != "auto_param":
        _check_number(setting, method, key, value)


def _check_bounds(setting: str, value: Any) -> None:
    if not isinstance(value, tuple | list) or not all(isinstance(end, Real) for end in value):
        raise TypeError(f"{setting} must be a tuple of two numbers.")
    if len(value) != 2 or not value[0] < value[1]:
        raise ValueError(f"{setting} must be (lower, upper), with the lower first.")


def _check_number(setting: str, method: str, key: str, value: Any) -> None:
    if key == "nb_iter":
        if not isinstance(value, int):
            raise TypeError(f"{setting} must be an int.")
    elif method in ATTACKS:
        if not isinstance(value, float):
            raise TypeError(f"{setting} must be a float.")
    elif not isinstance(value, Real):
        raise TypeError(f"{setting} must be a number.")
    low, high = (0, math.inf) if method == "Scale" else _LIMITS.get(key, (-math.inf, math.inf))
    if not low < float(value) < high:
        raise ValueError(f"{setting} must lie between {low} and {high}, and be neither.")


def to_mutators(text: str) -> tuple[MutatorSettings, ...]:
    """Our mutators for a `mutate_config` as it stands in Python code or in JSON. Entries of one method are merged."""
    try:
        entries = read_config(_parse(text))
    except (TypeError, KeyError, ValueError) as error:
        raise SettingsError(str(error.args[0])) from None
    by_method: dict[str, list[ConfigEntry]] = {}
    for entry in entries:
        by_method.setdefault(entry.method, []).append(entry)
    return tuple(_merge(method, same_method) for method, same_method in by_method.items())


def _parse(text: str) -> Any:
    """The value of the list in pasted text, less prompts, the name before it and the lines after it. Nothing is run."""
    code = _PROMPT.sub("", text[:_MAX_CHARACTERS])
    if opening := _LIST_OF_DICTS.search(code):
        code = code[opening.start() :]
    code = _up_to_closing_bracket(code)
    try:
        return json.loads(code) if _JSON_BOOLEAN.search(code) else ast.literal_eval(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ValueError(
            f"Cannot read that as a mutate_config ({describe(error)}). Paste the list itself, with plain values."
        ) from None


def _up_to_closing_bracket(code: str) -> str:
    depth = 0
    for length, character in enumerate(code, start=1):
        if character == "[":
            depth += 1
        elif character == "]":
            depth -= 1
        if depth == 0:
            return code[:length]
    return code


def _merge(method: str, entries: list[ConfigEntry]) -> MutatorSettings:
    """One mutator for all these entries.

    Each parameter is the list of its values or, where any entry has `auto_param`, the range that spans them.
    """
    draws = []
    is_automatic = False
    for entry in entries:
        auto_param = entry.params.get("auto_param", [False])  # it may hold both True and False
        if not all(auto_param):
            draws += _listed_draws(entry)
        if any(auto_param):
            draws += _automatic_draws(method)
            is_automatic = True

    translated = [in_our_terms(method, drawn) for drawn in draws]
    choices = {key: sorted({round(parameters[key], 6) for parameters in translated}) for key in translated[0]}
    if method == "FGSM":  # our mutator draws the two apart, and no alpha may exceed any eps
        least_eps = choices["eps"][0]
        choices["alpha"] = sorted({min(alpha, least_eps) for alpha in choices["alpha"]})

    settings: dict[str, Any] = {"name": method}
    for key, values in choices.items():
        if is_automatic and len(values) > 1:
            settings[key] = {"low": values[0], "high": values[-1]}
        else:
            settings[key] = values
    return MutatorSettings.parse(settings).with_default_fill("black")  # as MindArmour fills


def _listed_draws(entry: ConfigEntry) -> list[dict[str, Any]]:
    """Enough draws for every listed value to appear in one. Shorter lists start again."""
    params = {key: values for key, values in entry.params.items() if key != "auto_param"}
    longest = max(len(values) for values in params.values())
    return [{key: values[index % len(values)] for key, values in params.items()} for index in range(longest)]


def _automatic_draws(method: str) -> list[dict[str, Any]]:
    """The ends of each automatic range, and its middle, since a blur's radius is least there."""
    draws = []
    for share in (0, 0.5, 1):
        draws.append({key: low + share * (high - low) for key, (_, low, high) in IMAGE_METHODS[method].items()})
    return draws
