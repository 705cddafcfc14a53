"""The models, data and mutators that a user has added: a folder each, with its description and any uploaded files."""

from fuzzlens.library.entry import FORMAT_VERSION, KINDS, PREFIX, UPLOADS, Entry, Kind, draft, require_name
from fuzzlens.library.lookup import entries, find, kept_entries, model_title, pin, title
from fuzzlens.paths import size_on_disk

__all__ = [
    "FORMAT_VERSION",
    "KINDS",
    "PREFIX",
    "UPLOADS",
    "Entry",
    "Kind",
    "draft",
    "entries",
    "find",
    "kept_entries",
    "model_title",
    "pin",
    "require_name",
    "size_on_disk",
    "title",
]
