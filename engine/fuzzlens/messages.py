"""Messages that know which settings they advise, so that a page can name a field where a terminal names a flag."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Self

from fuzzlens.text import shell_word

_STORED_KEY = "$message"

# The flags that are not simply their setting's name.
_FLAGS = {
    "conditions": "--condition",
    "coverage": "--target-coverage",
    "criteria": "--criterion",
    "mapping": "--map",
    "models": "--model",
    "mutators": "--mutator",
    "only_layers": "--only-layer",
    "peers": "--peer",
    "plugins": "--plugin",
    "strategies": "--strategy",
}


def flag_of(field: str) -> str:
    return _FLAGS.get(field, "--" + field.replace("_", "-"))


@dataclass(frozen=True)
class Fix:
    """One thing that the user can do: an `action` in lower case, the `field` that does it, and a `value` to give it."""

    action: str
    field: str = ""
    value: str = ""


def _as_flag(field: str, value: str) -> str:
    return f"{flag_of(field)} {shell_word(value)}" if value else flag_of(field)


class Message(str):
    """Sentences and fixes. Fixes that follow each other are alternatives, and make one sentence.

    As a string it names flags. To keep its fields, pass it as a part of another message, and not through an f-string.

    >>> Message("It has no weights.", Fix("give a checkpoint", "weights"), Fix("choose another model"))
    'It has no weights. Give a checkpoint (--weights), or choose another model.'
    """

    parts: tuple[str | Fix, ...]

    def __new__(cls, *parts: str | Fix) -> Self:
        flat = tuple(piece for part in parts if part for piece in _parts_of(part))
        message = super().__new__(cls, _join(flat, _as_flag))
        message.parts = flat
        return message

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.parts

    @property
    def fields(self) -> list[str]:
        return [part.field for part in self.parts if isinstance(part, Fix) and part.field]

    def naming(self, name: Callable[[str, str], str]) -> str:
        """The text, with `name(field, value)` in place of each flag."""
        return _join(self.parts, name)

    def with_fields(self, other_fields: dict[str, str]) -> "Message":
        """The same advice for a second model or set of images, whose fields have other names."""
        parts = [
            replace(part, field=other_fields.get(part.field, part.field)) if isinstance(part, Fix) else part
            for part in self.parts
        ]
        return Message(*parts)


def _parts_of(part: str | Fix) -> tuple[str | Fix, ...]:
    return part.parts if isinstance(part, Message) else (part,)


def _join(parts: tuple[Any, ...], name: Callable[[str, str], str]) -> str:
    sentences = []
    for are_fixes, group in groupby(parts, key=lambda part: isinstance(part, Fix)):
        if are_fixes:
            actions = [f"{fix.action} ({name(fix.field, fix.value)})" if fix.field else fix.action for fix in group]
            alternatives = ", or ".join(actions)
            sentences.append(f"{alternatives[0].upper()}{alternatives[1:]}.")
        else:
            sentences += group
    return " ".join(sentences)


def pack_messages(value: Any) -> Any:
    """Lists and dicts with each message that has a field as a dict, so that JSON can keep its parts."""
    if isinstance(value, Message) and value.fields:
        return {_STORED_KEY: [part if isinstance(part, str) else vars(part) for part in value.parts]}
    if isinstance(value, dict):
        return {key: pack_messages(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [pack_messages(item) for item in value]
    return value


def unpack_message(plain: dict[str, Any]) -> Any:
    """The `object_hook` that undoes `pack_messages` when JSON is read."""
    if _STORED_KEY not in plain:
        return plain
    return Message(*(part if isinstance(part, str) else Fix(**part) for part in plain[_STORED_KEY]))
