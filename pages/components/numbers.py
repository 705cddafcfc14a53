"""Numbers on a page: tables, tiles with headline figures, and bars."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from fuzzlens.records import Top
from fuzzlens.views.view import Stat, Stats, Table
from pages.components import markup

BarTone = Literal["right", "wrong", "neutral"]


@dataclass(frozen=True)
class Bar:
    """A named bar with its value as `text`. `share` is its length, from 0 to 1."""

    name: str
    share: float
    text: str
    tone: BarTone = "neutral"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, numeric: bool = True) -> None:
    """A table of plain text. If it is `numeric`, all columns but the first are aligned to the right."""
    markup.show(Table(header, list(rows), text_columns=1 if numeric else len(header)))


def stats(items: Iterable[Stat]) -> None:
    """A row of tiles. `st.metric` is two thirds taller, which would push Live's chart off a projector's screen."""
    markup.show(Stats(list(items)))


def bars(title: str, items: Iterable[Bar]) -> None:
    markup.draw("bars", title, items)


def top_five(top: Top, label: int | None, class_name: Callable[[int], str], title: str = "") -> None:
    """The model's likeliest classes as bars. If there is a label, its bar is green and a wrong answer's red."""
    prediction, _ = top[0]
    items = []
    for number, probability in top:
        name = class_name(number)
        tone: BarTone = "neutral"
        if number == label:
            name += " ✓"
            tone = "right"
        elif number == prediction and label is not None:
            tone = "wrong"
        items.append(Bar(name, probability, f"{probability:.1%}", tone))
    bars(title, items)
