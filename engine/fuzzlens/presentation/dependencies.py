"""What uses a run or a library entry, in words, for whoever is about to delete it."""

from fuzzlens import library
from fuzzlens.errors import FuzzLensError
from fuzzlens.runs import TrainingStore, deletion, dependencies
from fuzzlens.runs.dependencies import Stored
from fuzzlens.text import join_truncated

_MAX_NAMED_USERS = 8


def title_of(stored: Stored) -> str:
    """A run or an entry as in `the campaign “DeepHunter” (20250101-120000-0a1b2)`."""
    if isinstance(stored, library.Entry):
        return f"the library's {stored.kind} “{stored.name}”"
    try:
        return f"the {stored.kind} “{stored.settings.title}” ({stored.id})"
    except FuzzLensError:
        return f"the {stored.kind} {stored.id}"


def deletion_notice(stored: Stored) -> str:
    """What uses it, and what deleting it means for them. It is empty if nothing does."""
    users = dependencies.users_of(stored)
    if not users:
        return ""
    used = f"It is used by {join_truncated([title_of(user) for user in users], _MAX_NAMED_USERS)}."
    if not deletion.is_needed(stored):
        return f"{used} What was made from it is complete, and is not affected."
    what_stays = "Its weights stay" if isinstance(stored, TrainingStore) else "It stays"
    return f"{used} {what_stays} on the disk, out of sight, for as long as anything needs that, so nothing breaks."
