"""Whether two lists of class names are the same list."""

from collections.abc import Sequence

from fuzzlens.text import normalise_name

_IMAGENET_CLASSES = 1000
_SAME_NAMES = 0.9  # lists of ImageNet's classes word a few of them differently


def are_same_classes(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether the short names in two lists stand for the same classes in the same order."""
    if len(one) != len(other):
        return False
    same = sum(normalise_name(first) == normalise_name(second) for first, second in zip(one, other, strict=True))
    if len(one) == _IMAGENET_CLASSES:
        return same >= _SAME_NAMES * len(one)
    return same == len(one)
