"""What a result shows, as plain data. The terminal, a notebook, a report, a page and Plotly all draw the same view.

Every text is plain, and each renderer escapes it. A `pick` is what a page is sent when that part is clicked.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from fuzzlens.stats.intervals import Estimate
from fuzzlens.views.colours import ACCENT_RGB, GAIN_RGB, LOSS_RGB, series_colour

Tone: TypeAlias = Literal["neutral", "good", "bad", "mixed"]


@dataclass(frozen=True, kw_only=True)
class Block:
    """One part of a view. Its class's name in lower case is its macro in `assets/web/blocks.html`."""

    title: str = ""
    caption: str = ""


@dataclass(frozen=True)
class Text(Block):
    lines: Sequence[str]


@dataclass(frozen=True)
class Code(Block):
    text: str


@dataclass(frozen=True)
class Step:
    """One thing to do: from a terminal with `command`, or on the dashboard's `page` with `query` in its URL."""

    title: str
    text: str
    command: str
    page: str
    query: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Steps(Block):
    steps: Sequence[Step]


@dataclass(frozen=True)
class Stat:
    """A headline figure, with a note under it. The `lead` one is highlighted."""

    label: str
    value: str
    note: str = ""
    help: str = ""
    lead: bool = False


@dataclass(frozen=True)
class Stats(Block):
    stats: Sequence[Stat]


@dataclass(frozen=True)
class TableCell:
    """A cell that is more than its text.

    Attributes:
        heat: in a heat map, its colour, from −1 for the worst loss to 1 for the largest gain or count.
        interval: where its value may lie, from 0 to 1.
        description: all of it in a sentence, for a tooltip or a screen reader.
    """

    text: str
    heat: float | None = None
    is_bold: bool = False
    interval: Estimate | None = None
    description: str = ""
    pick: str = ""


@dataclass(frozen=True)
class Table(Block):
    """Its first `text_columns` hold words, and the others numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | TableCell]]
    text_columns: int = 1

    @property
    def cells(self) -> list[list[TableCell]]:
        return [[TableCell(cell) if isinstance(cell, str) else cell for cell in row] for row in self.rows]


@dataclass(frozen=True)
class HeatMap(Table):
    """A table whose first column names its rows, and whose other cells are coloured by their heat."""

    is_amount: bool = False  # and not losses and gains
    has_upright_titles: bool = False  # for many columns with long titles

    def colour(self, heat: float) -> str:
        red, green, blue = ACCENT_RGB if self.is_amount else GAIN_RGB if heat > 0 else LOSS_RGB
        return f"rgba({red},{green},{blue},{0.75 * min(1, abs(heat)):.2f})"


class Answer(NamedTuple):
    text: str
    is_wrong: bool = False


@dataclass(frozen=True)
class Picture:
    """A uint8 `[H, W, C]` image under its heading, and over what was said of it."""

    image: np.ndarray
    heading: str = ""
    answers: Sequence[Answer] = ()
    pick: str = ""


@dataclass(frozen=True)
class Example:
    """Pictures that belong together, such as an image and its changed copy. `marks` qualify its title."""

    pictures: Sequence[Picture]
    title: str = ""
    text: str = ""
    marks: Sequence[str] = ()
    pick: str = ""


@dataclass(frozen=True)
class Gallery(Block):
    """Examples as `tiles` with their text below, as `cards` with it beside them, or each as a whole `strip`.

    As `rows`, they are few, and each is a result that even a terminal lists.
    """

    examples: Sequence[Example]
    layout: Literal["tiles", "cards", "strip", "rows"] = "tiles"


class Series(NamedTuple):
    """The points of one line. A `y` of None leaves a gap.

    Attributes:
        band: the lower and the upper end of each point's interval.
        is_hidden: whether it is left out until its name is clicked.
    """

    x: Sequence[float]
    y: Sequence[float | None]
    colour: str = ""
    band: Sequence[tuple[float, float]] = ()
    is_dashed: bool = False
    is_hidden: bool = False


@dataclass(frozen=True)
class Curves(Block):
    """A line for each named series. With `has_shares`, they run from 0 to 1."""

    series: Mapping[str, Series]
    x_title: str
    has_shares: bool = False

    @property
    def colours(self) -> dict[str, str]:
        return {name: line.colour or series_colour(index) for index, (name, line) in enumerate(self.series.items())}


@dataclass(frozen=True)
class View:
    """All that one result shows.

    Attributes:
        title: what was done to what.
        outcome: how far the run came.
        headline: the verdict, if there is one. `tone` says what kind of news it is.
        sentences: the results in words.
        blocks: what every medium shows.
        pictures: makes what a notebook and a report show before the blocks. It may need torch.
        details: makes what only a report shows, after them.
    """

    title: str
    outcome: str = ""
    headline: str = ""
    tone: Tone = "neutral"
    sentences: Sequence[str] = ()
    warnings: Sequence[str] = ()
    blocks: Sequence[Block] = ()
    pictures: Callable[[], Sequence[Block]] = tuple
    details: Callable[[], Sequence[Block]] = tuple
