"""Deleting a run or a library entry without breaking the runs that use it.

What another run needs stays where it is, out of every list, until the last run that needs it is deleted. So nothing is
copied, and no stored path has to change, not even under a worker.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fuzzlens import library
from fuzzlens.errors import RunError, SettingsError
from fuzzlens.paths import rename
from fuzzlens.runs import control, dependencies
from fuzzlens.runs.catalogue import DELETED
from fuzzlens.runs.dependencies import DependencyGraph, Stored, title_of
from fuzzlens.runs.store import Store
from fuzzlens.text import join_truncated


def is_needed(stored: Stored) -> bool:
    """Whether deleting it would leave something on the disk, for other runs or entries."""
    graph = DependencyGraph()
    others = [user for user in graph.listed if user.folder != stored.folder]
    return any(stored.folder in graph.needed_by(user) for user in others)


def delete_run(store: Store) -> None:
    """Delete a run that is not at work, even a damaged one."""
    with suppress(RunError):
        if control.status(store).state.active:
            raise SettingsError(f"Run {store.id} is still at work. Stop it first.")
    with _deleting(store.folder):
        if not is_needed(store):
            _remove(store.folder)
            return
        (store.folder / DELETED).touch()
        if store.product_name:
            for path in store.folder.iterdir():
                if path.is_file() and path.name not in (DELETED, store.product_name):
                    path.unlink()


def delete_entry(entry: library.Entry) -> None:
    """Delete an entry and its uploads, but no file that it merely names."""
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


_MAX_NAMED_USERS = 8


def deletion_notice(stored: Stored) -> str:
    """What uses it, and what deleting it means for them. It is empty if nothing does."""
    users = dependencies.users_of(stored)
    if not users:
        return ""
    used = f"It is used by {join_truncated([title_of(user) for user in users], _MAX_NAMED_USERS)}."
    if not is_needed(stored):
        return f"{used} What was made from it is complete, and is not affected."
    what_stays = "Its weights stay" if isinstance(stored, Store) and stored.product_name else "It stays"
    return f"{used} {what_stays} on the disk, out of sight, for as long as anything needs that, so nothing breaks."
