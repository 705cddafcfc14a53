"""One diff: its verdict, and the pictures of the chosen part beside the heat map."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fuzzlens.diffs.pictures import first_to_show
from fuzzlens.diffs.results import CLEAN_IMAGES, DiffResults, Part
from fuzzlens.diffs.store import DiffStore
from fuzzlens.diffs.view import CLASS_MARK, class_table, examples, heat_map, pick_of
from fuzzlens.sweep.store import CANNOT_DRAW, can_draw
from fuzzlens.text import plural
from fuzzlens.views.view import View
from pages.components import layout, markup, navigation, run_choice, watching
from pages.components.messages import as_text
from pages.components.pictures import THUMBNAIL_SIDE
from pages.diffs.address import DiffAddress
from pages.diffs.clean_images import clean_images
from pages.diffs.form import diff_form

_EXAMPLES = 8
_MORE_EXAMPLES = 24


def models_view(header: DeltaGenerator) -> None:
    """Draws a diff below the page's `header`, and its picker and buttons inside it."""
    address = DiffAddress.read()
    store = None if address.new else run_choice.shown_run(address, DiffStore)
    if store is None:
        st.subheader("Is the new version safer?")
        with st.container(border=True):
            diff_form(address.settle(view="models", new=True, run=""))
        return
    address = address.settle(view="models", run=store.id)
    with header:
        run_choice.picker(address, DiffStore)
        watching.header(store, with_badge=False)
        navigation.link("compare", "New", ":material/add:", view="models", new="True")
    watching.watch(store, partial(_results, address, store))


def _results(address: DiffAddress, store: DiffStore, view: View) -> None:
    results = DiffResults.read(store)
    if results is None:
        return
    setup = results.setup
    images = plural(results.comparison.clean.images, "image")
    if setup.conditions and results.images != results.comparison.clean.images:
        images += f", {results.images:,} of them under the conditions"
    markup.draw("verdict", view, f"Old: {setup.old_title} · New: {setup.new_title} · {images}")
    part = _chosen_part(address, results)
    left, right = st.columns([62, 38], gap="large") if setup.conditions else (st.container(), None)
    if right:
        with right:
            # While the run goes on, rows that were sorted would move away from under the pointer.
            squares = heat_map(results, worst_first=results.images == setup.images)
            st.markdown(f"**{squares.title}.** Click one for its pictures.")
            markup.pick_in(squares, key=f"diff-map-{store.id}", chosen=part.address, on_pick=partial(_choose, address))
    with left:
        # The pictures come first on the page, but are drawn last, because the first of them waits for torch.
        pictures_place = st.container()

        def toggle_class(picked: str) -> None:
            _choose(address, part.subject if picked == pick_of(part) else picked)

        classes = class_table(results, part.subject)
        markup.pick_in(classes, key=f"diff-classes-{store.id}", chosen=pick_of(part), on_pick=toggle_class)
    with pictures_place:
        _examples(address, results, part)


def _choose(address: DiffAddress, picked: str) -> None:
    cell, _, label = picked.partition(CLASS_MARK)
    address.go(cell=cell, label=label)


def _chosen_part(address: DiffAddress, results: DiffResults) -> Part:
    """The address's part, or else the one that explains the verdict best."""
    asked = f"{address.cell}{CLASS_MARK}{address.label}" if address.label else address.cell
    matches = (part for part in results.parts.values() if pick_of(part) == asked)
    return next(matches, None) or first_to_show(results)


def _examples(address: DiffAddress, results: DiffResults, part: Part) -> None:
    shows_fixed, is_large = address.fixed and results.setup.is_labelled, address.large
    with layout.row():
        heading_place = st.container(width="stretch")
        if results.setup.is_labelled:
            address.switch("fixed", "Show", {False: "Broken", True: "Fixed"})
        st.toggle("Larger", help="More pictures, large enough to see fine noise and blur.", **address.widget("large"))
    gallery = examples(results, part, _MORE_EXAMPLES if is_large else _EXAMPLES, fixed=shows_fixed)
    heading_place.subheader(as_text(gallery.title))
    if not (part.change.fixed if shows_fixed else part.change.broken):
        st.markdown("There are none.")
    elif results.condition(part) and not can_draw(results.store, part.subject):
        st.info(CANNOT_DRAW)
    elif not gallery.examples:
        st.markdown("The run keeps only some of its images, and none of these is among them.")
    if part.subject == CLEAN_IMAGES:
        clean_images(address, results, part, fixed=shows_fixed)
        st.caption(as_text(gallery.caption))
        return
    markup.show(gallery, side=markup.LARGE_SIDE if is_large else THUMBNAIL_SIDE)
