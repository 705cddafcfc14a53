"""Shortening the paths in a report, which is made to be sent to others."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fuzzlens import library
from fuzzlens.paths import home
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.runs.dependencies import texts_in
from fuzzlens.runs.store import Store
from fuzzlens.settings.model_options import HUGGING_FACE, WITH_WEIGHTS


def shortener(store: Store) -> Callable[[Any], Any]:
    """What takes the folders off the run's paths in any text, and in lists and dicts of texts.

    A path is given from the folder in which the run was started, so that its command works there. One that lies
    elsewhere keeps only its name, and its own folder if another has that name too.
    """
    start = Path(store.meta("started_in") or Path.cwd())
    paths = set(_paths_of(store))
    names = Counter(path.name for path in paths)
    short = {f"{home()}{os.sep}": f"FUZZLENS_HOME{os.sep}", f"{Path.home()}{os.sep}": f"~{os.sep}"}
    for path in paths:
        if path.is_relative_to(start) and not Path.home().parent.is_relative_to(start):
            base = start
        else:
            base = path.parent.parent if names[path.name] > 1 else path.parent
        short[str(path)] = str(path.relative_to(base))
        short[f"{base}{os.sep}"] = ""  # for the files beside it, such as a table of labels
    longest_first = sorted((text for text in short if text.strip(os.sep)), key=len, reverse=True)
    pattern = re.compile(rf"(?<![\w.+/\\-])(?:{'|'.join(map(re.escape, longest_first))})")

    def shorten(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shorten(item) for key, item in value.items()}
        if isinstance(value, list):
            return [shorten(item) for item in value]
        if isinstance(value, str) and pattern.search(value):
            return type(value)(pattern.sub(lambda found: short[found[0]], value))
        return value

    return shorten


def _paths_of(store: Store) -> Iterator[Path]:
    """Those in the run's settings, and in the Library's entries."""
    runs = {other.id: other for other in list_runs()}
    entries = [entry for kind in library.KINDS for entry in library.entries(kind)] + library.kept_entries()
    own = store.stored_settings()
    used = [other for text in texts_in(own) if (other := runs.get(text))]  # as an unfinished repair uses its scorecard
    settings = [*own, *(other.stored_settings() for other in used), *(entry.settings for entry in entries)]
    for text in texts_in(settings):
        path = Path(text.removeprefix(HUGGING_FACE))
        if path.is_absolute() and WITH_WEIGHTS not in text:
            yield path
