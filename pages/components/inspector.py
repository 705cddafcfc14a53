"""One finding in a dialog, to compare with its seed and to review. The URL's `finding` opens it, so each has a link."""

import streamlit as st

from fuzzlens.export import png_name
from fuzzlens.pictures import amplified_difference, to_png
from fuzzlens.records import Finding, Setup
from fuzzlens.runs import CampaignStore, Selection, reviews
from fuzzlens.settings.numbers import in_levels
from fuzzlens.text import plural
from pages.components import classroom, inspector_views, markup
from pages.components.custom import wipe
from pages.components.frame import as_text, explained
from pages.components.runs import short


def open_finding(finding_id: int | None) -> None:
    if finding_id is not None:
        st.query_params["finding"] = str(finding_id)
        st.rerun()


def show_if_asked(store: CampaignStore, selection: Selection) -> None:
    """Next and Previous move through `selection`."""
    asked, setup = st.query_params.get("finding"), store.setup()
    if asked is None:
        return
    finding = store.findings.get(int(asked)) if asked.isdecimal() and len(asked) < 19 else None
    if finding is None or setup is None:
        st.toast(as_text(f"This run has no finding {asked[:20]!r}."))
        _close()
        return
    title = f"Finding {finding.id}: {setup.class_name(finding.label)} read as {setup.class_name(finding.prediction)}"
    st.dialog(as_text(title), width="large", on_dismiss=_close)(_inspect)(store, setup, finding, selection)


def _close() -> None:
    st.query_params.pop("finding", None)


def _inspect(store: CampaignStore, setup: Setup, finding: Finding, selection: Selection) -> None:
    _review_bar(store, finding, selection)
    left, right = st.columns([29, 71], gap="medium")
    with left:
        if finding.seed_id < 0:
            st.html(markup.image(finding.image, "The result"))
        else:
            wipe(store.seed(finding.seed_id).image, finding.image, key="wipe")
        _verdict(finding, setup)
        st.download_button(
            "Download PNG", to_png(finding.image), png_name(finding), "image/png", on_click="ignore",
            icon=":material/download:", help="Lossless, so the model misreads the file too.",
        )  # fmt: skip
    views = {"What happened": _summary, **inspector_views.views(finding)}
    for tab, view in zip(right.tabs(list(views), key="inspector-view", on_change="rerun"), views.values(), strict=True):
        if tab.open:
            with tab, explained():
                view(store, setup, finding)


def _review_bar(store: CampaignStore, finding: Finding, selection: Selection) -> None:
    ids = store.findings.ids(selection)
    place = ids.index(finding.id) if finding.id in ids else None
    before, after = ids[place - 1] if place else None, next(iter(ids[0 if place is None else place + 1 :]), None)
    theirs, hint = not classroom.owns(store), "Your verdict outranks the referee's, in the counts and in a repair."
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        if st.button("Previous", shortcut="Left", disabled=before is None):
            open_finding(before)
        if st.button("Next", shortcut="Right", disabled=after is None):
            open_finding(after)
        st.caption("" if place is None else f"{place + 1:,} of {len(ids):,}", width=100)
        for text, real, key in (("Real", True, "Y"), ("Not real", False, "N")):
            # A key for each finding, so that a press meant for one never lands on the next.
            if st.button(text, key=f"{key}-{finding.id}", shortcut=key, help=hint, disabled=theirs) and not theirs:
                reviews.record(store.folder, finding.id, real)
                open_finding(after or finding.id)
        if st.button("Undo", shortcut="U", disabled=theirs or not reviews.can_undo(store.folder)) and not theirs:
            open_finding(reviews.undo(store.folder))
        tally = reviews.tally(store.folder)
        question = "Only the run's starter can review it." if theirs else "It is real if it still shows its label."
        st.caption(tally.sentence if tally.real or tally.not_real else question, width="stretch")
        if finding.superseded_by and st.button(
            f"Superseded by {finding.superseded_by}", help="A confirmed or closer repeat."
        ):
            open_finding(finding.superseded_by)


def _verdict(finding: Finding, setup: Setup) -> None:
    label, opinion = as_text(setup.class_name(finding.label)), "This run had no referee."
    if finding.referee_prediction is not None:
        own = as_text(setup.class_name(finding.referee_prediction))
        opinion = f"The referee, a second model, is {finding.referee_confidence:.1%} sure of {label}"
        opinion += "." if finding.referee_prediction == finding.label else f", and reads it as {own}."
    titles = {"confirmed": "You marked it real", "doubtful": "You marked it not real"}
    title = titles[finding.review] if finding.review else finding.verdict.title()
    {"confirmed": st.success, "doubtful": st.warning, "unchecked": st.info}[finding.verdict](f"**{title}.** {opinion}")


def _summary(store: CampaignStore, setup: Setup, finding: Finding) -> None:
    name = setup.class_name
    if finding.seed_id < 0:
        markup.top_five("The model's answer", finding.top, finding.label, name)
        st.markdown(f"The generator was asked for {as_text(name(finding.label))}. It has no seed.")
    else:
        _before_and_after(store, setup, finding)
    inspector_views.chain(finding.lineage, "Drawn from noise" if finding.seed_id < 0 else "Lineage")
    if finding.peer_predictions:
        answers = zip(setup.peers, finding.peer_predictions, strict=True)
        rows = [
            (short(peer), f"{name(said)}, {'right' if said == finding.label else 'wrong'}") for peer, said in answers
        ]
        markup.table(("Peer", "Answer"), rows, prose=True)
    again = f" The same failure came {plural(finding.repeats, 'more time')}." if finding.repeats else ""
    lead = f"Found at input {finding.input:,}, with the wrong class {-finding.margin:.2g} logits ahead."
    st.caption(f"{_distance(finding)}{lead}{again}")


def _before_and_after(store: CampaignStore, setup: Setup, finding: Finding) -> None:
    seed = store.seed(finding.seed_id)
    origin = seed.image if finding.reference is None or not finding.l0 else finding.reference
    difference, gain = amplified_difference(finding.image, origin)
    title = f"{'Difference' if origin is seed.image else 'Apart from the move'}, ×{gain}"
    before, after, change = st.columns(3, gap="medium")
    with before:
        markup.figures([(seed.image, f"Seed {seed.id}", "")], 150)
        markup.top_five("", seed.top, finding.label, setup.class_name)
    with after:
        markup.figures([(finding.image, "Result", "")], 150)
        markup.top_five("", finding.top, finding.label, setup.class_name)
    with change:
        markup.figures([(difference, title, "Orange is lighter, blue darker.")], 150)


def _distance(finding: Finding) -> str:
    if not finding.l0:
        return "" if finding.seed_id < 0 else "The seed was only moved, with no other change to its pixels. "
    origin = "the seed" if finding.reference is None else "the moved seed"
    size = f"by at most {in_levels(finding.linf)}; L2 {finding.l2:.2f}"
    return f"Against {origin}, {plural(finding.l0, 'value')} changed, {size}. "
