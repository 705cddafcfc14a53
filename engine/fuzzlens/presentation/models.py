"""What to call a model that has a checkpoint of its own."""

from fuzzlens import library
from fuzzlens.settings.model_options import WITH_WEIGHTS, split_weights


def model_title(source: str, weights: str | None) -> str:
    """The model's name and its checkpoint's, as in `timm:resnet18 (v2/best.pth)`."""
    if weights:
        source = f"{split_weights(source)[0]}{WITH_WEIGHTS}{weights}"
    return library.title(source)
