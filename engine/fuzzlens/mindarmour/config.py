"""MindArmour's `mutate_config`: checking it as MindArmour 1.1 does, and putting its parameters in our terms."""

import ast
import json
import math
import re
from dataclasses import dataclass
from itertools import accumulate
from numbers import Real
from typing import Any

from fuzzlens.errors import SettingsError, describe
from fuzzlens.settings.mutators import MutatorSettings

# Each image method's parameters: the default, then the range that `auto_param` draws from.
IMAGE_METHODS: dict[str, dict[str, tuple[float, float, float]]] = {
    "Contrast": {"factor": (1, -5, 5)},
    "Brightness": {"factor": (1, 0, 5)},
    "Blur": {"radius": (0, -1.5, 1.5)},
    "Noise": {"factor": (0, 0.7, 1)},
    "Translate": {"x_bias": (0, -0.3, 0.3), "y_bias": (0, -0.3, 0.3)},
    "Scale": {"factor_x": (1, 0.7, 3), "factor_y": (1, 0.7, 3)},
    "Shear": {"factor_x": (0, -2, 2), "factor_y": (0, -2, 2)},
    "Rotate": {"angle": (0, 0, 360)},
}
ATTACKS: dict[str, dict[str, Any]] = {
    "FGSM": {"eps": 0.07, "alpha": 0.0, "bounds": None},
    "PGD": {"eps": 0.3, "eps_iter": 0.1, "nb_iter": 5, "bounds": None},
    "MDIIM": {"eps": 0.3, "prob": 0.5, "norm_level": "l1", "bounds": None},
}
PIXEL_METHODS = ("Contrast", "Brightness", "Blur", "Noise")
NORMS = {1: 1.0, "1": 1.0, "l1": 1.0, 2: 2.0, "2": 2.0, "l2": 2.0, "inf": math.inf, math.inf: math.inf}
_OPEN_RANGES = {"x_bias": (-1, 1), "y_bias": (-1, 1), "nb_iter": (0, 100_000)}
_OPEN_RANGES |= dict.fromkeys(("eps", "alpha", "eps_iter", "prob"), (0, 1))


@dataclass(frozen=True)
class Entry:
    """`params` has a list of values for each of the method's parameters, and for an image method `auto_param`."""

    method: str
    params: dict[str, list[Any]]


def read_config(config: Any) -> list[Entry]:
    """Raises the TypeError, KeyError or ValueError that MindArmour does."""
    if not isinstance(config, list):
        raise TypeError(f"mutate_config must be a list, not {type(config).__name__}.")
    entries = list(map(_read_entry, config))
    if not any(entry.method in PIXEL_METHODS for entry in entries):
        raise ValueError(f"mutate_config must have one of the pixel methods: {', '.join(PIXEL_METHODS)}.")
    return entries


def _read_entry(entry: Any) -> Entry:
    if not isinstance(entry, dict):
        raise TypeError(f"Each entry of mutate_config must be a dict, not {type(entry).__name__}.")
    if set(entry) != {"method", "params"}:
        raise KeyError(f"Each entry of mutate_config has the keys 'method' and 'params', not {list(entry)}.")
    method, params = entry["method"], entry["params"]
    if not isinstance(method, str) or method not in (*IMAGE_METHODS, *ATTACKS):
        raise ValueError(f"Unknown method {method!r}. Choose from: {', '.join((*IMAGE_METHODS, *ATTACKS))}.")
    if not isinstance(params, dict):
        raise TypeError(f"The params of {method} must be a dict, not {type(params).__name__}.")
    defaults = ATTACKS.get(method) or {"auto_param": False, **{k: each[0] for k, each in IMAGE_METHODS[method].items()}}
    for key, values in params.items():
        if key not in defaults:
            raise ValueError(f"{method} has no parameter {key!r}. Choose from: {', '.join(defaults)}.")
        if not isinstance(values, list):
            raise TypeError(f"{method}'s {key} must be a list of values, such as [{values!r}].")
        if not values:
            raise ValueError(f"{method}'s {key} is an empty list. Give at least one value.")
        for value in values:
            _check_value(method, key, value)
    return Entry(method, {key: params.get(key, [default]) for key, default in defaults.items()})


def _check_value(method: str, key: str, value: Any) -> None:
    what = f"{method}'s {key} = {value!r}"
    if key == "bounds":
        if not isinstance(value, tuple | list) or not all(isinstance(end, Real) for end in value):
            raise TypeError(f"{what} must be a tuple of two numbers.")
        if len(value) != 2 or not value[0] < value[1]:
            raise ValueError(f"{what} must be (lower, upper), with the lower first.")
    elif key == "norm_level":
        if value not in list(NORMS):
            raise ValueError(f"{what} must be 1, 2, 'l1', 'l2' or 'inf'.")
    elif key != "auto_param":
        kind, word = (
            (int, "an int") if key == "nb_iter" else (float, "a float") if method in ATTACKS else (Real, "a number")
        )
        if not isinstance(value, kind):
            raise TypeError(f"{what} must be {word}.")
        low, high = (0, math.inf) if method == "Scale" else _OPEN_RANGES.get(key, (-math.inf, math.inf))
        if not low < float(value) < high:
            raise ValueError(f"{what} must lie between {low} and {high}, and be neither.")


def in_our_terms(method: str, drawn: dict[str, Any]) -> dict[str, float]:
    """The parameters of our mutator of the same name that do what these values of MindArmour's do."""
    match method:
        case "Brightness":
            return {"factor": max(0, drawn["factor"]), "offset": 0}
        case "Blur":
            return {"radius": abs(drawn["radius"])}
        case "Noise":
            return {"std": 0, "speckle": min(1, max(0, round(1 - drawn["factor"], 9)))}
        case "Translate":
            return {"x": 0 - drawn["x_bias"], "y": 0 - drawn["y_bias"]}
        case "Scale":
            return {"x": round(1 / drawn["factor_x"], 6), "y": round(1 / drawn["factor_y"], 6)}
        case "Shear":
            return {"x": drawn["factor_x"], "y": drawn["factor_y"]}
        case "FGSM":
            return {"eps": drawn["eps"], "alpha": min(drawn["alpha"], drawn["eps"])}
        case "PGD":
            return {"eps": drawn["eps"], "step": drawn["eps_iter"], "steps": drawn["nb_iter"], "start": 0}
        case "MDIIM":
            steps = max(1, int(min(255 * drawn["eps"] + 4, 318.75 * drawn["eps"])))
            return {"eps": drawn["eps"], "steps": steps, "decay": 1, "prob": drawn["prob"]}
    return {key: drawn[key] for key in IMAGE_METHODS[method]}


def to_mutators(text: str) -> tuple[MutatorSettings, ...]:
    """From a `mutate_config` as it stands in Python code or in JSON. Entries of one method are merged."""
    try:
        entries = read_config(_literal(text))
    except (TypeError, KeyError, ValueError) as error:
        raise SettingsError(str(error.args[0])) from None
    methods = dict.fromkeys(entry.method for entry in entries)
    return tuple(_merged(method, [each for each in entries if each.method == method]) for method in methods)


def _literal(text: str) -> Any:
    """The list alone, without prompts, the name before it or the lines after it. Nothing is run."""
    code = re.sub(r"(?m)^\s*(>>>|\.\.\.)", "", text[:100_000])
    start = found.start() if (found := re.search(r"\[\s*(#.*\s*)*\{", code)) else 0
    depths = accumulate((letter == "[") - (letter == "]") for letter in code[start:])
    listed = code[start : start + 1 + next((place for place, depth in enumerate(depths) if not depth), len(code))]
    try:
        return json.loads(listed) if re.search(r"\b(true|false)\b", listed) else ast.literal_eval(listed)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ValueError(
            f"Cannot read that as a mutate_config ({describe(error)}). Paste the list itself, with plain values."
        ) from None


def _merged(method: str, entries: list[Entry]) -> MutatorSettings:
    """Each parameter is the list of its values or, where any entry has `auto_param`, the range that spans them."""
    draws, automatic = [], False
    for entry in entries:
        params = {key: values for key, values in entry.params.items() if key != "auto_param"}
        if not all(entry.params.get("auto_param", [False])):
            longest = max(map(len, params.values()))
            draws += [{key: values[n % len(values)] for key, values in params.items()} for n in range(longest)]
        if any(entry.params.get("auto_param", [])):
            ranges, automatic = IMAGE_METHODS[method].items(), True
            draws += [{key: low + part * (high - low) for key, (_, low, high) in ranges} for part in (0, 0.5, 1)]
    ours = [in_our_terms(method, drawn) for drawn in draws]
    lists = {key: sorted({round(each[key], 6) for each in ours}) for key in ours[0]}
    if method == "FGSM":
        lists["alpha"] = sorted({min(alpha, lists["eps"][0]) for alpha in lists["alpha"]})
    spanned = {key: {"low": each[0], "high": each[-1]} for key, each in lists.items() if automatic and len(each) > 1}
    return MutatorSettings.parse({"name": method, **lists, **spanned})
