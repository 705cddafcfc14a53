"""The pictures of what the new model broke or fixed, each beside its original."""

from html import escape

import streamlit as st

from fuzzlens.diffs import pictures, wording
from fuzzlens.diffs.pictures import Example
from fuzzlens.diffs.results import Part, Results
from fuzzlens.scorecards.pictures import CANNOT_DRAW, can_draw
from fuzzlens.text import printable
from pages.compare.models import address
from pages.compare.verdict import answer_line
from pages.components import layout
from pages.components.messages import as_text
from pages.components.pictures import THUMBNAIL_SIDE, img_tag

_EXAMPLES = 8
_MORE_EXAMPLES = 24
_LARGE_SIDE = 320


def examples_view(results: Results, part: Part) -> None:
    change = part.change
    with layout.row():
        heading_place = st.container(width="stretch")
        shows_fixed = False
        if results.setup.is_labelled:
            key = f"diff-examples-{results.store.id}-{address.spelling(part)}"
            shows_fixed = layout.switch("Show", {False: "Broken", True: "Fixed"}, key=key)
        hint = "Show more of the pictures, and large enough to see fine noise and blur."
        is_large = st.toggle("Larger", key="diff-large-pictures", help=hint, persist_state="session")
    verb = "Fixed" if shows_fixed else "Broken" if results.setup.is_labelled else "Different answers"
    heading_place.subheader(as_text(f"{verb} {wording.place(results, part)}"))

    found = pictures.examples(results, part, _MORE_EXAMPLES if is_large else _EXAMPLES, fixed=shows_fixed)
    if found:
        side = _LARGE_SIDE if is_large else THUMBNAIL_SIDE
        pairs = "".join(_pair(results, example, side) for example in found)
        st.html(printable(f'<div class="fl-pairs {"fl-large-pictures" if is_large else ""}">{pairs}</div>'))
    elif not (change.fixed if shows_fixed else change.broken):
        st.markdown("There are none.")
    elif results.condition(part) and not can_draw(results.store, part.subject):
        st.info(CANNOT_DRAW)
    else:
        st.markdown("The run keeps only some of its images, and none of these is among them.")
    st.caption(as_text(wording.sentence(results, part)))


def _pair(results: Results, example: Example, side: int) -> str:
    """The original over its label, and the input over the two answers. A wrong answer is red."""
    expected = example.label or example.old
    caption = pictures.caption(results, example)
    original = f"<small>Original</small>{img_tag(example.clean_image, 'The original image', side)}"
    if example.label:
        original += answer_line("label", example.label, is_wrong=False)
    changed = f'<small title="{escape(caption)}">{escape(caption)}</small>{img_tag(example.image, caption, side)}'
    changed += answer_line("old", example.old, is_wrong=example.old != expected)
    changed += answer_line("new", example.new, is_wrong=example.new != expected)
    return f'<div title="Image {example.row:,} of the data"><div>{original}</div><div>{changed}</div></div>'
