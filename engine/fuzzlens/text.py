"""Reading the small text files that people write, and counting in words."""

import math
import re
import shlex
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

# In order of preference. Latin-1 takes any bytes, among them the five that Windows-1252 leaves undefined.
_ENCODINGS = ["utf_16", "utf_8", "cp1252", "latin_1"]
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # the last turn text round


def decode(content: bytes) -> str:
    """Text as Notepad, Excel or any other editor saved it: UTF-8, UTF-16 or Windows-1252, with any line ends."""
    from charset_normalizer import from_bytes  # here, to keep it out of every command's start-up

    # Its scores are made for prose: they reject short tables, or prefer `Â½` to `½`. So any valid reading counts.
    readings = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    text = str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding)))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def printable(text: str) -> str:
    """The text with `?` for whatever cannot be encoded. A file's name need not be valid text."""
    return text.encode(errors="replace").decode()


def for_terminal(text: str) -> str:
    """The text with each control character spelt out, so that no name can move the cursor or retitle the window.

    >>> print(for_terminal("cat\\x1b[2J"))
    cat\\x1b[2J
    """
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


class PlainStream:
    """A text stream that writes to the `raw` one through `for_terminal`."""

    def __init__(self, raw: TextIO) -> None:
        self.raw = raw

    def write(self, text: str) -> int:
        self.raw.write(for_terminal(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.raw, name)


def shell_word(text: str) -> str:
    """The text as one argument, to be pasted into this machine's shell. Windows' takes no single quotes."""
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w.:/\\+-]+", text):
        return text
    # Backslashes are special only before a quotation mark, the closing one included.
    escaped = re.sub(r'(\\*)("|\Z)', r"\1\1\2", text).replace('"', '""')
    return f'"{escaped}"'


def shell_command(words: Iterable[str]) -> str:
    return " ".join(map(shell_word, words))


def normalise_name(text: str) -> str:
    """What stays of a name when case, accents' encoding and separators are ignored."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return re.sub(r"[\s_-]+", " ", folded).strip()


def plural(count: int, noun: str) -> str:
    """A count with its noun, as in `1 image` or `1,000 classes`."""
    if count == 1:
        return f"{count} {noun}"
    ending = "es" if noun.endswith("ss") else "s"
    return f"{count:,} {noun}{ending}"


def join_truncated(names: list[str], limit: int = 5) -> str:
    """The first `limit` names and a count of the rest, as in `a, b, c and 4 more`."""
    shown = ", ".join(names[:limit])
    if len(names) <= limit:
        return shown
    return f"{shown} and {len(names) - limit:,} more"


def distinct(names: Sequence[str]) -> list[str]:
    """The names, with its number added to any that is empty or occurs twice, as ImageNet's crane does."""
    counts = Counter(names)
    return [name if name and counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(names)]


def listed(items: Sequence[str]) -> str:
    """The items as in `a, b and c`."""
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} and {items[-1]}"


def class_name(number: int, names: Sequence[str]) -> str:
    """A class's name or, if it has none among `names`, its number."""
    return names[number] if number < len(names) else str(number)
