"""Deleting a run or a library entry without breaking the runs that use it.

What another run needs stays where it is, out of every list, until the last run that needs it is deleted. So nothing is
copied, and no stored path has to change, not even under a worker.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fuzzlens import library
from fuzzlens.errors import RunError
from fuzzlens.paths import rename
from fuzzlens.runs.dependencies import DependencyGraph, Stored
from fuzzlens.runs.listing import DELETED
from fuzzlens.runs.store import Store
from fuzzlens.runs.trainings import TrainingStore


def is_needed(stored: Stored) -> bool:
    """Whether deleting it would leave something on the disk, for other runs or entries."""
    graph = DependencyGraph()
    others = [user for user in graph.listed if user.folder != stored.folder]
    return any(stored.folder in graph.needed_by(user) for user in others)


def delete_run(store: Store) -> None:
    with _deleting(store.folder):
        if not is_needed(store):
            _remove(store.folder)
            return
        (store.folder / DELETED).touch()
        if isinstance(store, TrainingStore):
            for path in store.folder.iterdir():
                if path.is_file() and path.name not in (DELETED, store.product_name):
                    path.unlink()


def delete_entry(entry: library.Entry) -> None:
    with _deleting(entry.folder):
        entry.hide()


@contextmanager
def _deleting(folder: Path) -> Iterator[None]:
    """After the block, remove whatever has been deleted and is no longer needed."""
    try:
        with suppress(FileNotFoundError):  # someone else was quicker
            yield
        graph = DependencyGraph()
        needed = set().union(*map(graph.needed_by, graph.listed))
        for kept in graph.kept:
            if kept.folder not in needed:
                _remove(kept.folder)
    except OSError as error:
        advice = "Check that it can be written to, and that no program has it open."
        raise RunError(f"Cannot delete {folder}: {error.strerror}. {advice}") from None


def _remove(folder: Path) -> None:
    with suppress(FileNotFoundError):
        # The folder is hidden first, so that no page lists half of it.
        hidden = rename(folder, folder.with_name(f".{folder.name}.deleted"))
        shutil.rmtree(hidden, ignore_errors=True)
