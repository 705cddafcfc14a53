"""The inspector's tabs that need the model. It is loaded, and torch with it, when the first of them is opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import streamlit as st

from fuzzlens.campaign.store import CampaignStore
from fuzzlens.pictures import to_png, with_heat
from fuzzlens.records import NO_SEED, Finding, Setup
from fuzzlens.runs.catalogue import open_store
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.run import IN_MEMORY
from fuzzlens.text import join_truncated, plural
from pages.campaign.address import FindingAddress
from pages.campaign.inspector.what_happened import lineage_table
from pages.components import layout, numbers
from pages.components.messages import as_text
from pages.components.numbers import Bar, BarTone
from pages.components.pictures import LargePicture, figures
from pages.network import component

if TYPE_CHECKING:
    from fuzzlens.campaign.inspection.explain import NewCells
    from fuzzlens.campaign.inspection.inspector import FindingInspector
    from fuzzlens.campaign.inspection.shrink import Shrunk

_NETWORK_HEIGHT = 470
_MAX_NEURON_NAMES = 4
_LEAST_SAVING = 0.005  # less than this would be shown as 0%


@st.cache_resource(max_entries=2, show_spinner="Loading the model…")
def _load_inspector(run_id: str, referee: str | None) -> "FindingInspector":
    """`referee` is only part of the cache's key, since a finished run can be given one."""
    from fuzzlens.campaign.inspection.inspector import FindingInspector

    return FindingInspector(open_store(run_id, CampaignStore))


@contextmanager
def locked_inspector(run_id: str, setup: Setup) -> Iterator["FindingInspector"]:
    """The run's inspector, which all visitors share, for one of them at a time."""
    inspector = _load_inspector(run_id, setup.referee)
    with inspector.lock:
        yield inspector


def step_by_step(store: CampaignStore, setup: Setup, finding: Finding) -> None:
    with locked_inspector(store.id, setup) as inspector:
        frames = inspector.filmstrip(finding)
    strip = []
    confidences = []
    for frame in frames:
        verb = "Flips to" if frame.flip else "Read as"
        strip.append(
            LargePicture(frame.image, f"{verb} {setup.class_name(frame.prediction)}", frame.step, marked=frame.flip)
        )
        tone: BarTone = "right" if frame.prediction == finding.label else "wrong"
        confidences.append(Bar(frame.step, frame.confidence, f"{frame.confidence:.1%}", tone))
    figures(strip, width=150)
    numbers.bars(f"Confidence in {setup.class_name(finding.label)}", confidences)
    if finding.lineage[0].mutator not in MutatorSettings.members:
        st.caption("A gradient walk's own steps are not stored. These frames lie on the straight line to its result.")


def where_it_looks(store: CampaignStore, setup: Setup, finding: Finding) -> None:
    cases = [("Result", finding.image, finding.prediction), ("Result", finding.image, finding.label)]
    if finding.seed_id != NO_SEED:
        cases.insert(0, ("Seed", store.seed(finding.seed_id).image, finding.label))
    maps = []
    with locked_inspector(store.id, setup) as inspector:
        from fuzzlens.campaign.inspection.explain import attention

        for title, image, target in cases:
            looked = attention(inspector.model, image, target)
            maps.append(
                LargePicture(with_heat(image, looked.heat), title, f"What speaks for {setup.class_name(target)}")
            )
    figures(maps)
    st.caption(f"{as_text(looked.method)}. Yellow raises that class's score most; each map has its own scale.")


def neurons(address: FindingAddress, store: CampaignStore, setup: Setup, finding: Finding) -> None:
    if not setup.layers:
        st.info("This model has no neurons that can be read. The other tabs need only its answers.")
        return
    scene = _scene(store.id, finding.id, setup, finding)
    card = None
    with locked_inspector(store.id, setup) as inspector:
        from fuzzlens.campaign.inspection.explain import novelty
        from fuzzlens.campaign.inspection.inside import card_with_patches

        if address.neuron is not None and address.neuron < setup.neurons:
            card = card_with_patches(inspector, address.neuron, finding)
        novelties = novelty(inspector, finding)

    def open_card(neuron: int | None) -> None:
        address.go(neuron=neuron)

    component.network(scene, key="finding-network", on_pick=open_card, card=card, height=_NETWORK_HEIGHT)
    _save_button(store, setup, finding)
    if novelties:
        _novelty_table(novelties, setup)
    if novelties and store.settings.counted == "passing":
        st.caption("This run counts only passing images towards coverage, so these are not in its curves.")


@st.cache_data(max_entries=8, show_spinner="Following it through the network…")
def _scene(run_id: str, finding_id: int, _setup: Setup, _finding: Finding) -> dict[str, Any]:
    with locked_inspector(run_id, _setup) as inspector:
        from fuzzlens.campaign.inspection.inside import finding_scene

        return finding_scene(inspector, _finding)


def boundary(store: CampaignStore, setup: Setup, finding: Finding) -> None:
    component.boundary(_boundary(store.id, finding.id, setup, finding), key="finding-boundary", height=_NETWORK_HEIGHT)
    with layout.row():
        st.caption("Each colour is one answer, darker where it is close. Point at the map to see that image.")
        _save_button(store, setup, finding)


@st.cache_data(max_entries=8, show_spinner="Mapping the boundary…")
def _boundary(run_id: str, finding_id: int, _setup: Setup, _finding: Finding) -> dict[str, Any]:
    with locked_inspector(run_id, _setup) as inspector:
        from fuzzlens.campaign.inspection.inside import finding_boundary

        return finding_boundary(inspector, _finding)


def _save_button(store: CampaignStore, setup: Setup, finding: Finding) -> None:
    inspector = _load_inspector(store.id, setup.referee)

    def page() -> str:
        from fuzzlens.campaign.inspection.inside import saved_finding

        with inspector.lock:
            return saved_finding(inspector, finding)

    hint = "One file with the network and the boundary, which opens offline."
    name = f"{finding.id:06}.html"
    layout.download_button("Save as HTML", page, name, mime="text/html", icon=":material/download:", help=hint)


def _novelty_table(novelties: list["NewCells"], setup: Setup) -> None:
    rows = []
    for novelty in novelties:
        cells = plural(novelty.cells, novelty.unit.removesuffix("s"))
        rows.append((novelty.criterion, cells, join_truncated(novelty.neurons, _MAX_NEURON_NAMES) or "–"))
    title = "Covers, and no seed did" if setup.seeds else "Covers"
    numbers.table(("Criterion", title, "In"), rows, numeric=False)


@st.cache_data(max_entries=32, show_spinner="Shrinking…")
def _shrunk(run_id: str, finding_id: int, referee: str | None, _setup: Setup, _finding: Finding) -> "Shrunk":
    """Cached by the first three arguments. The underscores keep Streamlit from hashing the others."""
    with locked_inspector(run_id, _setup) as inspector:
        from fuzzlens.campaign.inspection.shrink import shrink

        return shrink(inspector, _finding)


def shrink(store: CampaignStore, setup: Setup, finding: Finding) -> None:
    shrunk = _shrunk(store.id, finding.id, setup.referee, setup, finding)
    label = setup.class_name(finding.label)
    wrong = setup.class_name(finding.prediction)
    saving = 1 - shrunk.change / max(finding.change, 1e-9)
    if saving >= _LEAST_SAVING:
        outcome = f"A change {saving:.0%} smaller is still read as {wrong}."
    else:
        outcome = "No smaller change gave this failure."
    if shrunk.support is not None:
        outcome += f" The referee is {shrunk.support:.1%} sure of {label}."
    st.markdown(as_text(outcome))
    versions = [
        LargePicture(store.seed(finding.seed_id).image, "Seed", f"Read as {label}"),
        LargePicture(shrunk.image, f"Shrunk: L2 {shrunk.change:.2f}", f"{shrunk.confidence:.0%} sure of {wrong}"),
        LargePicture(finding.image, f"As found: L2 {finding.change:.2f}", f"{finding.confidence:.0%} sure of {wrong}"),
    ]
    figures(versions, width=180)
    if shrunk.lineage:
        lineage_table(shrunk.lineage, f"{len(shrunk.lineage)} of {plural(len(finding.lineage), 'mutation')} needed")
    file_name = f"{finding.id:06}_shrunk.png"
    layout.download_button("Download the shrunk PNG", to_png(shrunk.image), file_name, icon=":material/download:")


def reproduce(store: CampaignStore, setup: Setup, finding: Finding) -> None:
    st.code(_snippet(store, finding), "python")
    with locked_inspector(store.id, setup) as inspector:
        result = inspector.reproduce(finding)
    if not result.replayed:
        origin = "was read from the run"
    elif result.identical:
        origin = "made again from its seed is identical to the stored one"
    else:
        origin = "made again from its seed is not quite the stored one (rounding depends on the batch)"
    answer = setup.class_name(result.prediction)
    text = as_text(f"Run just now: the image {origin}, and the model reads it as {answer}.")
    if result.prediction == finding.prediction:
        st.success(text)
    else:
        st.warning(text)


def _snippet(store: CampaignStore, finding: Finding) -> str:
    arguments = f"{finding.id}, model" if store.settings.model.startswith(IN_MEMORY) else str(finding.id)
    return (
        "import fuzzlens\n"
        "\n"
        f"run = fuzzlens.open_run({store.id!r})\n"
        f"result = run.reproduce({arguments})\n"
        f"assert (result.label, result.prediction) == ({finding.label}, {finding.prediction})\n"
        "result.image  # uint8, height × width × channels\n"
    )
