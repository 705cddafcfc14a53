"""A diff's unchanged images in the grid, and one of them with what each model looks at."""

import threading
from functools import partial
from typing import TYPE_CHECKING

import streamlit as st

from fuzzlens.diffs import pictures
from fuzzlens.diffs.pictures import DiffExample
from fuzzlens.diffs.results import DiffResults, Part
from fuzzlens.diffs.store import DiffStore
from fuzzlens.pictures import is_photograph
from fuzzlens.runs.catalogue import open_store
from pages.components import image_inspector, layout
from pages.components.image_grid import GridTile, image_grid
from pages.components.messages import as_text, explained
from pages.components.pictures import LargePicture, figures
from pages.diffs.address import DiffAddress

if TYPE_CHECKING:
    from fuzzlens.diffs.inputs import DiffInputs

_MOST_SHOWN = 5000


@st.cache_resource(max_entries=1, show_spinner="Loading both models…")
def _load_inputs(run_id: str) -> tuple["DiffInputs", threading.Lock]:
    from fuzzlens.diffs.inputs import reopen

    return reopen(open_store(run_id, DiffStore)), threading.Lock()


def clean_images(address: DiffAddress, results: DiffResults, part: Part, *, fixed: bool) -> None:
    """The images of a clean part that the new model broke, or `fixed`."""
    examples = {example.row: example for example in pictures.examples(results, part, _MOST_SHOWN, fixed=fixed)}
    if not examples:
        return
    shape = results.setup.image_shape
    count = part.change.fixed if fixed else part.change.broken
    with layout.row():
        kept = f"The run keeps {len(examples):,} of the {count:,}. " if len(examples) < count else ""
        st.caption(f"{kept}Click one to see what each model looks at.", width="stretch")
        key = f"clean-{results.store.id}-{part.label}-{fixed}"
        shown = address.page_of(list(examples.values()), 14 if is_photograph(shape) else 24)
    tiles = [GridTile(one.row, one.image, f"{one.old}\n→ {one.new}", _title(one)) for one in shown]
    clicked = image_grid(tiles, shape, key=key, tile_width=220 if address.large else 88)
    if clicked is not None:
        address.go(image=clicked)
    image_inspector.show_if_asked(
        address, examples, lambda row: _title(examples[row]), partial(_contents, address, results.store, examples)
    )


def _title(example: DiffExample) -> str:
    label = f", labelled {example.label}" if example.label else ""
    return f"Image {example.row}{label}: the old model says {example.old}, and the new one {example.new}"


def _contents(address: DiffAddress, store: DiffStore, examples: dict[int, DiffExample], row: int) -> None:
    with layout.row():
        image_inspector.move_buttons(address, "image", list(examples))
    example = examples[row]
    shown = [LargePicture(example.image, "The image")]
    with explained():
        if not store.in_memory:
            inputs, lock = _load_inputs(store.id)
            with lock:
                for title, answer, (model, image, target) in zip(
                    ("Old", "New"), (example.old, example.new), inputs.answers_for(row), strict=True
                ):
                    shown.append(image_inspector.heat_map(model, image, target, f"{title}: for {answer}"))
            if inputs.data.files is not None:
                st.caption(as_text(inputs.data.files[row]))
    figures(shown)
