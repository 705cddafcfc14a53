"""Which device a job is built on, when it is only checked and when it is resumed."""

from typing import Any, TypeVar

from fuzzlens.runs import Store
from fuzzlens.settings.base import RunSettings

S = TypeVar("S", bound=RunSettings)


def moved_to_cpu(settings: S) -> S:
    """The settings for a check on the CPU. Raises if the device that they ask for is not there."""
    from fuzzlens.models.devices import pick_device

    pick_device(settings.device)
    return settings.model_copy(update={"device": "cpu"})


def settings_to_resume(store: Store) -> Any:
    """A run's settings, with the device that it began on in place of `auto`."""
    setup = store.meta("setup")
    if setup is None:
        return store.settings
    return store.settings.model_copy(update={"device": setup["device"]})
