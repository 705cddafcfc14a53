"""The inspector's tabs that need the model, which is loaded when the first of them is opened."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import streamlit as st

from fuzzlens.pictures import to_png, with_heat
from fuzzlens.records import Finding, Mutation, Setup
from fuzzlens.runs import CampaignStore, open_store
from fuzzlens.settings.campaign import IN_MEMORY
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.text import join_truncated, plural
from pages.components import markup
from pages.components.frame import as_text

if TYPE_CHECKING:
    from fuzzlens.inspection.inspector import FindingInspector
    from fuzzlens.inspection.shrink import Shrunk

_MOST_LAYERS = 7


def views(finding: Finding) -> dict[str, Callable[[CampaignStore, Setup, Finding], None]]:
    if finding.seed_id < 0:
        return {"Where it looks": _attention, "Neurons": _neurons, "Reproduce": _reproduce}
    seeded = {"Step by step": _filmstrip, "Where it looks": _attention, "Neurons": _neurons, "Shrink": _shrink}
    return {**seeded, "Reproduce": _reproduce}


@st.cache_resource(max_entries=2, show_spinner="Loading the model…")
def _open_lens(run_id: str) -> "FindingInspector":
    from fuzzlens.inspection.inspector import FindingInspector

    return FindingInspector(open_store(run_id, CampaignStore))


@contextmanager
def _lens(run_id: str) -> Iterator["FindingInspector"]:
    lens = _open_lens(run_id)
    with lens.lock:
        yield lens


def chain(lineage: Sequence[Mutation], title: str) -> None:
    rows = [
        (f"{step}. {link.mutator}", ", ".join(f"{name} {value:g}" for name, value in link.parameters.items()))
        for step, link in enumerate(lineage, start=1)
    ]
    markup.table((title, "Parameters"), rows, prose=True)


def _filmstrip(store: CampaignStore, setup: Setup, finding: Finding) -> None:
    with _lens(store.id) as lens:
        frames = lens.filmstrip(finding)
    label = setup.class_name(finding.label)
    items = [
        (x.image, f"{'Flips to' if x.flip else 'Read as'} {setup.class_name(x.prediction)}", x.step) for x in frames
    ]
    markup.figures(items, 150, next((place for place, frame in enumerate(frames) if frame.flip), None))
    markup.bars(
        f"Confidence in {label}",
        (
            (x.step, x.confidence, f"{x.confidence:.1%}", "right" if x.prediction == finding.label else "wrong")
            for x in frames
        ),
    )
    if finding.lineage[0].mutator not in MutatorSettings.members:
        st.caption("A gradient walk's own steps are not stored. These frames lie on the straight line to its result.")


def _attention(store: CampaignStore, setup: Setup, finding: Finding) -> None:
    cases = [("Result", finding.image, finding.prediction), ("Result", finding.image, finding.label)]
    if finding.seed_id >= 0:
        cases.insert(0, ("Seed", store.seed(finding.seed_id).image, finding.label))
    with _lens(store.id) as lens:
        from fuzzlens.inspection.explain import attention

        maps = [attention(lens.model, image, target) for _, image, target in cases]
    markup.figures(
        (with_heat(image, each.heat), title, f"What speaks for {setup.class_name(target)}")
        for (title, image, target), each in zip(cases, maps, strict=True)
    )
    st.caption(f"{as_text(maps[0].method)}. Yellow raises that class's score most; each map has its own scale.")


def _neurons(store: CampaignStore, setup: Setup, finding: Finding) -> None:
    with _lens(store.id) as lens:
        from fuzzlens.inspection.explain import movement, novelty

        moved, new = movement(lens, finding) if finding.seed_id >= 0 else None, novelty(lens, finding)
    if moved:
        left, right = st.columns(2, gap="medium")
        with left:
            most = sorted(moved.layers, key=moved.layers.__getitem__, reverse=True)[:_MOST_LAYERS]
            longest = max(moved.layers[most[0]], 1e-9)
            shown = (
                (name, share / longest, f"{share:.0%}", "") for name, share in moved.layers.items() if name in most
            )
            markup.bars("Layers that moved most, for their size", shown)
        with right:
            rows = [(name, f"{before:.3g}", f"{after:.3g}") for name, before, after in moved.neurons]
            markup.table(("Neurons that moved most", "Seed", "Result"), rows)
    if new:
        title = "Covers, and no seed did" if setup.seeds else "Covers"
        texts = [
            (x.criterion, plural(x.cells, x.unit.removesuffix("s")), join_truncated(x.neurons, 4) or "–") for x in new
        ]
        markup.table(("Criterion", title, "In"), texts, prose=True)
    if store.settings.counted == "passing":
        st.caption("This run counts only passing images towards coverage, so these are not in its curves.")


@st.cache_data(max_entries=32, show_spinner="Shrinking…")
def _shrunk(run_id: str, finding_id: int, _finding: Finding) -> "Shrunk":
    with _lens(run_id) as lens:
        from fuzzlens.inspection.shrink import shrink

        return shrink(lens, _finding)


def _shrink(store: CampaignStore, setup: Setup, finding: Finding) -> None:
    result, wrong = _shrunk(store.id, finding.id, finding), setup.class_name(finding.prediction)
    saved, label = 1 - result.change / max(finding.change, 1e-9), setup.class_name(finding.label)
    checked = "" if result.support is None else f" The referee is {result.support:.1%} sure of {label}."
    outcome = (
        f"A change {saved:.0%} smaller is still read as {wrong}."
        if saved >= 0.005
        else "No smaller change gave this failure."
    )
    st.markdown(as_text(outcome + checked))
    markup.figures(
        [
            (store.seed(finding.seed_id).image, "Seed", f"Read as {label}"),
            (result.image, f"Shrunk: L2 {result.change:.2f}", f"{result.confidence:.0%} sure of {wrong}"),
            (finding.image, f"As found: L2 {finding.change:.2f}", f"{finding.confidence:.0%} sure of {wrong}"),
        ],
        180,
    )
    if result.lineage:
        chain(result.lineage, f"{len(result.lineage)} of {plural(len(finding.lineage), 'mutation')} needed")
    name = f"{finding.id:06}_shrunk.png"
    st.download_button(
        "Download the shrunk PNG", to_png(result.image), name, on_click="ignore", icon=":material/download:"
    )


def snippet(store: CampaignStore, finding: Finding) -> str:
    own = ", model" if store.settings.model.startswith(IN_MEMORY) else ""
    return (
        f"import fuzzlens\n\nrun = fuzzlens.open_run({store.id!r})\nresult = run.reproduce({finding.id}{own})\n"
        f"assert (result.label, result.prediction) == ({finding.label}, {finding.prediction})\n"
        "result.image  # uint8, height × width × channels\n"
    )


def _reproduce(store: CampaignStore, setup: Setup, finding: Finding) -> None:
    st.code(snippet(store, finding), "python")
    with _lens(store.id) as lens:
        result = lens.reproduce(finding)
    same = (
        "identical to the stored one"
        if result.identical
        else "not quite the stored one (rounding depends on the batch)"
    )
    made = f"made again from its seed is {same}" if result.replayed else "was read from the run"
    show = st.success if result.prediction == finding.prediction else st.warning
    show(as_text(f"Run just now: the image {made}, and the model reads it as {setup.class_name(result.prediction)}."))
