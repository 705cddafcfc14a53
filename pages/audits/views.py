"""The Audit page's views of the mistakes, the suspect labels, the near-copies, the groups, and colour and border."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from fuzzlens.audits import view
from fuzzlens.audits.results import AuditResults
from fuzzlens.pictures import is_photograph
from fuzzlens.runs import control
from fuzzlens.text import plural
from fuzzlens.views.csv_tables import rows_to_csv
from pages.audits.address import AuditAddress
from pages.components import layout, markup
from pages.components.image_grid import GridTile, image_grid
from pages.components.messages import as_text

_PAIRS_ON_A_PAGE = 12
_NAME_LENGTH = 15  # characters that fit under a tile


def _grid(results: AuditResults, address: AuditAddress, note: str, caption_of: Callable[[int], str]) -> None:
    """A page of the images, each with its file's name."""
    shape = results.setup.image_shape
    with layout.row():
        st.caption(as_text(note), width="stretch")
        shown = address.page_of(address.rows(results), 24 if is_photograph(shape) else 48)
    tiles = []
    for row, image in zip(shown, results.store.images(shown), strict=True):
        name = results.title(row).rpartition("/")[2]
        ending = name if len(name) <= _NAME_LENGTH else f"…{name[1 - _NAME_LENGTH :]}"
        caption = caption_of(row)
        tiles.append(GridTile(row, image, f"{caption}\n{ending}", f"{results.title(row)}: {' '.join(caption.split())}"))
    clicked = image_grid(tiles, shape, key=f"grid-{results.store.id}", tile_width=104 if is_photograph(shape) else 88)
    if clicked is not None:
        address.go(image=clicked)


def _answer_caption(results: AuditResults, row: int) -> str:
    label, answer = results.name(results.class_of(row)), results.name(results.answer_for(row))
    return label if label == answer else f"{label}\n→ {answer}"


def _is_missing(results: AuditResults, part: object, why: str) -> bool:
    """Says so if a part of the audit is not there: `why` it was left out, or else that it has not been reached."""
    if part is None:
        is_active = control.status(results.store).state.active
        st.info(why or ("The audit has not come to this yet." if is_active else "The audit did not come to this."))
    return part is None


def _why_no_labels(results: AuditResults) -> str:
    return "" if results.setup.is_labelled else "This takes labelled images."


def mistakes(results: AuditResults, address: AuditAddress) -> None:
    rows = address.rows(results)
    note = f"{plural(len(rows), 'mistake')}, the surest first."
    if pair := address.chosen_pair(results):
        label, answer = map(results.name, pair)
        note = f"{plural(len(rows), 'image')} of {label} read as {answer}."
    elif not results.setup.is_labelled:
        note = f"{plural(len(rows), 'image')} with the model's answers."
    matrix_column, grid_column = st.columns([32, 68], gap="large")
    with matrix_column:
        matrix = view.confusion_matrix(results)
        markup.pick_in(matrix, key="matrix", chosen=address.pair, on_pick=lambda pick: address.toggle(pair=pick))
    with grid_column:
        _grid(results, address, note, partial(_answer_caption, results))


def labels(results: AuditResults, address: AuditAddress) -> None:
    suspects = results.causes.suspects
    if _is_missing(results, suspects, _why_no_labels(results)):
        return
    if not suspects:
        st.success("No label is in doubt.")
        return
    suggested = {suspect.row: suspect.suggested for suspect in suspects}

    def caption_of(row: int) -> str:
        label = results.name(results.class_of(row))
        if row not in results.settled:
            return f"{label}\nor {results.name(suggested[row])}?"
        return f"✗ {label}\nis {results.name(results.settled[row])}" if row in results.corrections else f"✓ {label}\n"

    table_column, grid_column = st.columns([32, 68], gap="large")
    with table_column:
        if table := view.trust_table(results):
            markup.show(table)
        lines = [line for line in results.table() if line["suggested"] is not None]
        layout.download_button("Save the suspects as a table", rows_to_csv(lines), f"labels-{results.store.id}.csv")
        st.caption("Your own files are never changed.")
    with grid_column:
        note = f"{plural(len(suspects), 'label')} in doubt, the likeliest first. Open one, and settle each with Y or N."
        _grid(results, address, note, caption_of)


def copies(results: AuditResults, address: AuditAddress) -> None:
    leaks = results.causes.leaks
    if _is_missing(results, leaks, "" if results.setup.has_training else "This takes the training images."):
        return
    if not leaks:
        st.success("No image is a near-copy of a training image.")
        return
    table_column, pairs_column = st.columns([32, 68], gap="large")
    with table_column:
        if table := view.trust_table(results):
            markup.show(table)
    with pairs_column:
        shown = address.page_of(range(len(leaks)), _PAIRS_ON_A_PAGE)
        markup.show(view.leak_pairs(results, slice(shown[0], shown[-1] + 1)))


def groups(results: AuditResults, address: AuditAddress) -> None:
    weak = results.causes.groups
    if _is_missing(results, weak, _why_no_labels(results)):
        return
    if not weak:
        st.success("It does not do clearly worse on any group that was tried.")
    for number, group in enumerate(weak or ()):
        strip = view.group_strip(results, group)
        st.subheader(as_text(strip.title))
        if picked := markup.pick_in(strip, key=f"group-{number}"):
            address.go(image=picked)
    st.caption(
        "Groups are tried by brightness, sharpness, the files' size, the label table's other columns, and likeness in "
        "the referee's features."
    )


def colour_and_border(results: AuditResults, address: AuditAddress) -> None:
    reliance = results.causes.reliance
    if _is_missing(results, reliance or None, "" if results.searched else "No class has enough images for this."):
        return
    pictures_column, table_column = st.columns([55, 45], gap="large")
    with pictures_column:
        markup.show(view.reliance_pictures(results))
    with table_column:
        markup.show(view.reliance_table(results))
