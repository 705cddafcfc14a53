"""MindArmour's mutation methods: their parameters, and those of our mutators that do the same."""

import math
from typing import Any, NamedTuple


class ImageParameter(NamedTuple):
    """A parameter of an image method: its default, and the range that `auto_param` draws it from."""

    default: float
    low: float
    high: float


IMAGE_METHODS: dict[str, dict[str, ImageParameter]] = {
    "Contrast": {"factor": ImageParameter(1, -5, 5)},
    "Brightness": {"factor": ImageParameter(1, 0, 5)},
    "Blur": {"radius": ImageParameter(0, -1.5, 1.5)},
    "Noise": {"factor": ImageParameter(0, 0.7, 1)},
    "Translate": {"x_bias": ImageParameter(0, -0.3, 0.3), "y_bias": ImageParameter(0, -0.3, 0.3)},
    "Scale": {"factor_x": ImageParameter(1, 0.7, 3), "factor_y": ImageParameter(1, 0.7, 3)},
    "Shear": {"factor_x": ImageParameter(0, -2, 2), "factor_y": ImageParameter(0, -2, 2)},
    "Rotate": {"angle": ImageParameter(0, 0, 360)},
}
# The image methods that move no pixel. MindArmour calls the others affine.
PIXEL_METHODS = ("Contrast", "Brightness", "Blur", "Noise")
# Each attack's parameters, with their defaults.
ATTACKS: dict[str, dict[str, Any]] = {
    "FGSM": {"eps": 0.07, "alpha": 0.0, "bounds": None},
    "PGD": {"eps": 0.3, "eps_iter": 0.1, "nb_iter": 5, "bounds": None},
    "MDIIM": {"eps": 0.3, "prob": 0.5, "norm_level": "l1", "bounds": None},
}
# The order of the norm that each spelling of `norm_level` means.
NORMS = {1: 1.0, "1": 1.0, "l1": 1.0, 2: 2.0, "2": 2.0, "l2": 2.0, "inf": math.inf, math.inf: math.inf}


def defaults_of(method: str) -> dict[str, Any]:
    """Every parameter that the method takes, with its default."""
    if method in ATTACKS:
        return ATTACKS[method]
    defaults = {key: parameter.default for key, parameter in IMAGE_METHODS[method].items()}
    return {"auto_param": False, **defaults}


def in_our_terms(method: str, drawn: dict[str, Any]) -> dict[str, float]:
    """The parameters of our mutator of the same name that do what these values of MindArmour's do."""
    match method:
        case "Brightness":
            return {"factor": max(0, drawn["factor"]), "offset": 0}
        case "Blur":
            return {"radius": abs(drawn["radius"])}
        case "Noise":
            share_hit = round(1 - drawn["factor"], 9)
            return {"std": 0, "speckle": min(1, max(0, share_hit))}
        case "Translate":
            return {"x": 0 - drawn["x_bias"], "y": 0 - drawn["y_bias"]}  # a bare minus would spell 0.0 as -0.0
        case "Scale":
            return {"x": round(1 / drawn["factor_x"], 6), "y": round(1 / drawn["factor_y"], 6)}
        case "Shear":
            return {"x": drawn["factor_x"], "y": drawn["factor_y"]}
        case "FGSM":
            return {"eps": drawn["eps"], "alpha": min(drawn["alpha"], drawn["eps"])}
        case "PGD":
            return {"eps": drawn["eps"], "step": drawn["eps_iter"], "steps": drawn["nb_iter"], "start": 0}
        case "MDIIM":
            return {"eps": drawn["eps"], "steps": _mdiim_steps(drawn["eps"]), "decay": 1, "prob": drawn["prob"]}
    return {key: drawn[key] for key in IMAGE_METHODS[method]}


def _mdiim_steps(eps: float) -> int:
    """The usual number of steps for an iterative attack: min(ε + 4, 1.25 ε), with ε in grey levels."""
    return max(1, int(min(255 * eps + 4, 1.25 * 255 * eps)))
