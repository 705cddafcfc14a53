"""The chosen cell: its pictures, its condition's curve, and the classes that suffer."""

from typing import ClassVar

import streamlit as st
from pydantic import Field, NonNegativeInt

from fuzzlens.scorecards.follow_up import campaign_for
from fuzzlens.scorecards.results import Cell, ScorecardResults, suffering_classes
from fuzzlens.scorecards.sentences import measure_title, shown
from fuzzlens.scorecards.view import cell_title, class_table, failures, pick_of, severity_strip
from fuzzlens.sweep.settings import SEVERITIES
from fuzzlens.sweep.store import CANNOT_DRAW, can_draw
from fuzzlens.text import plural
from fuzzlens.views.plotly import category_axis, line_chart, share_axis
from fuzzlens.views.view import Curves, Series
from pages.components import charts, layout, markup, starting
from pages.components.messages import as_text
from pages.components.pictures import THUMBNAIL_SIDE
from pages.components.subjects import SubjectAddress

_ALL_CLASSES = -1
_CLASSES_TO_CHOOSE = 5
_CURVE_HEIGHT = 190


class ScorecardAddress(SubjectAddress):
    """One `cell` of a scorecard, as in `fog:3`, with the failures of one class or all; or the form for a new one."""

    resets: ClassVar = {"cell": ("label",)}

    cell: str = ""
    label: NonNegativeInt | None = Field(None, alias="class")
    example: NonNegativeInt = 0
    large: bool = False
    worst_first: bool = False


def cell_view(address: ScorecardAddress, results: ScorecardResults, cell: Cell) -> None:
    with layout.row():
        st.subheader(as_text(cell_title(results, cell)), width="stretch")
        st.toggle("Larger", help="Small pictures hide fine noise and blur.", **address.widget("large"))
        _campaign_button(results, cell)
    # The pictures come first on the page, but are drawn last, because the first of them waits for torch.
    strip_place = st.container()
    if cell.condition.is_graded:
        curve_place, table_place = st.columns([42, 58])
        with curve_place:
            _curve(results, cell)
    else:
        table_place = st.container()
    with table_place:
        classes = class_table(results, cell)
        if classes.rows:
            markup.show(classes)
        else:
            st.caption("No class loses accuracy here.")
    if not can_draw(results.store, cell.condition.name):
        st.info(CANNOT_DRAW)
        return
    side = markup.LARGE_SIDE if address.large else THUMBNAIL_SIDE
    with strip_place:
        _severity_strip(address, results, cell, side)
    _failures(address, results, cell, side)


def _severity_strip(address: ScorecardAddress, results: ScorecardResults, cell: Cell, side: int) -> None:
    """A click on a severity chooses it, and a click on the clean image shows the next."""

    def on_pick(picked: str) -> None:
        if picked == "next":
            address.go(example=address.example + 1)
        address.go(cell=picked)

    strip = severity_strip(results, cell.condition.name, address.example, clean="Clean · next ›")
    markup.pick_in(strip, key="severity-strip", chosen=pick_of(cell), on_pick=on_pick, side=side)


def _failures(address: ScorecardAddress, results: ScorecardResults, cell: Cell, side: int) -> None:
    broken = results.broken(cell.column)
    if not broken:
        st.markdown("No image that the model reads rightly when clean fails here.")
        return
    suffering = suffering_classes(results, cell, _CLASSES_TO_CHOOSE)
    titles = {_ALL_CLASSES: "All classes"} | {each.label: results.setup.class_name(each.label) for each in suffering}
    with layout.row():
        heading_place = st.container(width="stretch")
        label = address.label if address.label in titles else _ALL_CLASSES
        choice = address.widget("label", label, lambda label: None if label == _ALL_CLASSES else label)
        layout.select("Class", titles, width=200, **choice)
    gallery = failures(results, cell, label=None if label == _ALL_CLASSES else label)
    heading_place.markdown(f"**It breaks {plural(broken, 'image')}.** {_how_many_shown(len(gallery.examples), broken)}")
    if not gallery.examples:
        st.caption("The run keeps only some of its images, and none of this class's failures is among them.")
    markup.show(gallery, side=side)


def _how_many_shown(count: int, broken: int) -> str:
    if count == broken:
        return "Each is shown beside its original."
    return f"Here {'is' if count == 1 else 'are'} {count:,} of them." if count else ""


def _campaign_button(results: ScorecardResults, cell: Cell) -> None:
    needs_its_program = results.store.in_memory or not can_draw(results.store, cell.condition.name)
    hint = "Search for a minute for the images that this condition breaks, at up to this severity."
    if needs_its_program:
        hint = "This run rests on objects in a Python program. Start a campaign there, with fuzzlens.fuzz."
    key = f"campaign-{pick_of(cell)}"  # so that a click never starts a cell that came into view after it
    starting.button(
        "Start campaign", lambda: campaign_for(results, cell), help=hint, disabled=needs_its_program, key=key
    )


def _curve(results: ScorecardResults, cell: Cell) -> None:
    title = measure_title(results.setup)
    accuracies = [results.clean, *(each.accuracy for each in results.rows[cell.condition.name])]
    figures = [shown(results.setup, accuracy) for accuracy in accuracies]
    band = [(figure.low, figure.high) for figure in figures]
    chart = line_chart(
        Curves({title: Series([0, *SEVERITIES], [figure.value for figure in figures], band=band)}, "severity"),
        cell.condition.name,
        _CURVE_HEIGHT,
        xaxis=category_axis(["clean", *map(str, SEVERITIES)], title="severity"),
        yaxis=share_axis(title.lower()),
        shapes=[charts.upright_line(cell.severity)],
        showlegend=False,
    )
    charts.live_chart(chart, key="scorecard-curve", alt=f"{title} at each severity, with its interval", toolbar=False)
