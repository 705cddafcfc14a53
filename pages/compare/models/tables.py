"""A diff's heat map of conditions and its table of classes. A click on either chooses the pictures."""

from html import escape

import streamlit as st

from fuzzlens.diffs import tables, wording
from fuzzlens.diffs.results import Part, Results
from fuzzlens.diffs.tables import Square
from fuzzlens.settings.scorecard import SEVERITIES
from fuzzlens.text import printable
from pages.compare.models import address
from pages.components import custom

_CLASSES = 12


def heat_map(results: Results, chosen: Part) -> None:
    title = "Points at severity" if results.setup.is_labelled else "Differing at severity"
    cells = [f"<b>{heading}</b>" for heading in (title, *SEVERITIES, "All")]
    # While the run goes on, rows that were sorted would move away from under the pointer.
    for row in tables.heat_map(results, worst_first=results.images == results.setup.images):
        whole = row[-1].part
        cells.append(f"<span>{escape(tables.name(results, whole))}</span>")
        if len(row) == 1:
            cells.append(
                f"<small>{wording.figures(results, whole.change) if results.setup.is_labelled else ''}</small>"
            )
        cells += [_square(square, is_chosen=square.part.address == chosen.address) for square in row]
    html = f'<div class="fl-diff-map">{"".join(cells)}</div>'
    custom.picker(printable(html), key=f"diff-map-{results.store.id}", on_pick=address.choose_part)
    meaning = "the new model's accuracy less the old one's" if results.setup.is_labelled else "the answers that differ"
    st.caption(
        f"Each figure is {meaning}. It is bold if it is clear, after allowing for all the comparisons that are made. "
        "Click one for its pictures."
    )


def _square(square: Square, *, is_chosen: bool) -> str:
    styles = ["fl-gain" if square.is_gain else "fl-loss", "fl-clear" if square.is_clear else ""]
    description = escape(square.description)
    return (
        f'<button data-pick="{escape(address.spelling(square.part))}" {custom.pressed(is_chosen)} '
        f'style="--fl-share:{square.heat:.0%}" class="{" ".join(styles)}" title="{description}" '
        f'aria-label="{description}">{square.text}</button>'
    )


def class_table(results: Results, chosen: Part) -> None:
    """The classes under the chosen part's subject. A second click on a class shows all classes again."""
    whole = results.part(chosen.subject)
    classes = results.classes(chosen.subject)
    headings = [f"Class, {wording.place(results, whole)}", *tables.columns(results)]
    rows = ["<tr>" + "".join(f"<th>{escape(heading)}</th>" for heading in headings) + "</tr>"]
    for part in classes[:_CLASSES]:
        is_chosen = part == chosen
        target = escape(address.spelling(whole if is_chosen else part))
        name = escape(tables.name(results, part))
        values = "".join(f"<td>{value}</td>" for value in tables.values(results, part))
        rows.append(
            f'<tr class="{"fl-clear" if wording.judgement(results, part) else ""}">'
            f'<td><button data-pick="{target}" {custom.pressed(is_chosen)}>{name}</button></td>{values}</tr>'
        )
    html = f'<table class="fl-yields fl-diff-table">{"".join(rows)}</table>'
    custom.picker(printable(html), key=f"diff-classes-{results.store.id}", on_pick=address.choose_part)
    if len(classes) > _CLASSES:
        st.caption(f"These are the {_CLASSES} that fall furthest. The CSV has all {len(classes):,} classes.")
