"""Errors that are the user's to fix. Each message names the value and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager

from fuzzlens.messages import Fix, Message

_MAX_QUOTED_CHARACTERS = 300


class FuzzLensError(Exception):
    """Base of the errors that are shown as one message, with no traceback. It takes the parts of a `Message`."""

    def __init__(self, *parts: str | Fix) -> None:
        self.message = Message(*parts)
        super().__init__(self.message)


class SettingsError(FuzzLensError, ValueError):
    """A setting is unknown, out of range or at odds with another."""


class ModelError(FuzzLensError, ValueError):
    """A model cannot be loaded, or cannot be tested as it is."""


class UnstableModelError(ModelError):
    """A model answers differently when it reads the same image again."""


class DataError(FuzzLensError, ValueError):
    """Images or labels cannot be read, or do not fit the model."""


class DataChangedError(DataError):
    """A file of images no longer has what it had when it was first read."""


class RunError(FuzzLensError):
    """A run does not exist, cannot be opened, or is in the wrong state for the request."""


class ExitAttemptError(FuzzLensError):
    """A user's code tried to end the process in the middle of the work."""


@contextmanager
def refusing_exit() -> Iterator[None]:
    """In this block, `sys.exit()` is an error. Otherwise a model could end a gate with the code of a pass."""
    try:
        yield
    except SystemExit as stop:
        asked = "" if stop.code is None else repr(stop.code)[:_MAX_QUOTED_CHARACTERS]
        raise ExitAttemptError(
            f"Your model, mutator or plugin called sys.exit({asked}), so there is no result. Remove that call."
        ) from stop


def describe(error: BaseException) -> str:
    """One line about any exception, for quoting inside a message of our own."""
    if isinstance(error, FuzzLensError):
        return error.message
    name = type(error).__name__
    text = " ".join(str(error).split())
    if not text:
        return name
    return f"{name}: {text[:_MAX_QUOTED_CHARACTERS]}"
