"""The store of a generator's training, and finding a generator's file by any of its names."""

import os
from pathlib import Path
from typing import Any

from fuzzlens.errors import SettingsError
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.paths import ASSETS, require_owner
from fuzzlens.runs.catalogue import kept_folders, list_runs, matching_runs, open_store
from fuzzlens.settings import bundled
from fuzzlens.training.store import TrainingStore, require_product


class GeneratorStore(TrainingStore):
    kind = "generator"
    settings_class = GeneratorSettings
    settings: GeneratorSettings
    after_stop = "The generator so far is kept."
    product_name = "generator.safetensors"

    @classmethod
    def pinned(cls, settings: GeneratorSettings) -> dict[str, Any]:
        plain = super().pinned(settings)
        return {**plain, "reuse": pin_generator(plain["reuse"])} if settings.reuse else plain


def pin_generator(source: str) -> str:
    """`source` with a training's whole id in place of any other name for it."""
    if source in bundled.GENERATORS or source.endswith(".safetensors") or source in kept_folders():
        return source
    return open_store(source, GeneratorStore).id


def locate_generator(source: str) -> Path:
    """The file of a bundled generator, of a finished or stopped training, or at a path."""
    if source in bundled.GENERATORS:
        return ASSETS / "generators" / f"{source}.safetensors"
    if reason := bundled.RETIRED_GENERATORS.get(source):
        raise SettingsError(
            f"The bundled generator {source} was retired, because {reason}. Runs that used it still open and export, "
            "but cannot draw more images. Start a new run with cifar10-photos."
        )
    if source.endswith(".safetensors"):
        require_owner("a generator file")
        if not os.path.isfile(source):  # noqa: PTH113 (pathlib's raises for an over-long name)
            raise SettingsError(f"The generator file {source} does not exist. Check the path.")
        return Path(source)
    kept = kept_folders().get(source)
    if kept:
        return GeneratorStore(kept).product
    if source != "latest" and not matching_runs(source, GeneratorStore):
        names = ", ".join(bundled.GENERATORS)
        raise SettingsError(
            f"Unknown generator {source!r}. Give {names}, a training's id or name, or a .safetensors file."
        )
    store = open_store(source, GeneratorStore)
    require_product(store)
    return store.product


def training_of(source: str) -> GeneratorStore | None:
    """The stored run that left this generator, if there is one."""
    file = locate_generator(source)
    return next((store for store in list_runs(GeneratorStore) if store.product == file), None)
