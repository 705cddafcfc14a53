"""Reading the small text files that people write, and counting in words."""

import codecs
from collections import Counter
from collections.abc import Sequence


def decode(content: bytes) -> str:
    """Text as Notepad, Excel or any other editor saved it: UTF-8, UTF-16 or Windows-1252, with any line ends."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", "replace")
    else:
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = content.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ss') else 's'}"


def join_truncated(names: list[str], limit: int = 5) -> str:
    """`a, b, c and 4 more`."""
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def distinct(names: Sequence[str]) -> list[str]:
    """A name that occurs twice, as ImageNet's crane does, gets its number."""
    counts = Counter(names)
    return [name if counts[name] == 1 and name else f"{name} ({number})" for number, name in enumerate(names)]
