"""Working a scorecard's or a diff's results out from its stored answers, once for each commit."""

from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from fuzzlens.errors import RunError
from fuzzlens.sweep.store import SweepStore


class SweepResults:
    """The results of a run's first `images` images, which must be at least one. Nothing here needs a model."""

    def __init__(self, store: Any, images: int) -> None:
        self.store = store
        self.setup = store.setup()
        self.images = images

    @classmethod
    def read(cls, store: SweepStore) -> Self | None:
        """The results at the last commit. None until the first image has all its answers."""
        images = store.last_step()
        classes: Any = (cls, type(store))  # mypy does not know that a class is hashable
        return _work_out(classes, store.folder, images) if images else None

    @classmethod
    def require(cls, store: SweepStore) -> Self:
        results = cls.read(store)
        if results is None:
            raise RunError(f"{store.kind.title()} {store.id} has measured no image yet. Wait for it, or resume it.")
        return results

    @property
    def measure(self) -> str:
        return "accuracy" if self.setup.is_labelled else "agreement"


@lru_cache(maxsize=6)
def _work_out(classes: tuple[Any, Any], folder: Path, images: int) -> Any:
    results_class, store_class = classes
    return results_class(store_class(folder), images)
