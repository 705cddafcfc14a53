"""The files that a run was asked to write, such as JUnit XML. Whoever works on the run writes them again."""

from contextlib import suppress
from pathlib import Path

from fuzzlens.errors import FuzzLensError
from fuzzlens.runs.saving import expand_home, write_junit_placeholder
from fuzzlens.runs.store import Store

JUNIT = "junit"
REPORT = "report"


def keep(store: Store, **paths: Path | None) -> None:
    """Store where the run's `junit` file and its `report` go."""
    store.set_meta(outputs={role: str(expand_home(path).absolute()) for role, path in paths.items() if path})


def of(store: Store) -> dict[str, Path]:
    return {role: Path(path) for role, path in (store.meta("outputs") or {}).items()}


def withdraw_pass(store: Store) -> None:
    """Before work that may change the verdict, or may die, put a failed check in the JUnit file."""
    if path := of(store).get(JUNIT):
        with suppress(FuzzLensError):  # it is tried again at the end, and reported then
            write_junit_placeholder(path)
