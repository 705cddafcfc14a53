"""Live: is it getting anywhere?"""

from collections.abc import Sequence

import streamlit as st

from fuzzlens.presentation import summary
from fuzzlens.presentation.command import to_command
from fuzzlens.records import Progress, RunState, Setup
from fuzzlens.runs import CampaignStore, Selection, control
from fuzzlens.settings.files import to_toml
from fuzzlens.text import plural
from pages.components import charts, frame, inspector, markup, runs, status
from pages.components.controls import run_controls
from pages.components.custom import caption_key, chart, finding_grid
from pages.live import neuron_view

TICK_SECONDS, FIRST_TICK_SECONDS = 2.5, 0.4
CURVE_POINTS = 250
NEWEST, NEWEST_NAMED = 18, 10


def heading(text: str, hint: str) -> None:
    st.subheader(text, help=hint, width="stretch")


def criteria_help(store: CampaignStore, setup: Setup) -> str:
    lines = [f"**{each.spelling}**: {each.summary()}" for each in store.settings.tracked]
    convention = f"Counted over {setup.neurons:,} neurons ({store.settings.layers} layers)."
    return "\n\n".join([*lines, f"{convention} A neuron is a dense unit, or the mean of one channel."])


def curves(store: CampaignStore, curve: Sequence[Progress], setup: Setup) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        heading("Coverage", criteria_help(store, setup))
        against = st.segmented_control(
            "Plot against", ["inputs", "passes", "seconds"], default="inputs", required=True, key="against",
            label_visibility="collapsed",
        )  # fmt: skip
    chart(charts.coverage_curves(curve, setup, against), key=f"curves-{store.id}", alt="Coverage as the run goes on")
    baseline = "Dotted: the seeds alone. " if setup.seeds else ""
    st.caption(f"{baseline}{setup.neurons:,} neurons, {store.settings.layers} layers. Drag to zoom.")


def newest(store: CampaignStore, setup: Setup, active: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        heading("Newest findings", "Images that the model gets wrong, each a new kind of failure.")
        st.page_link(
            frame.page("gallery"), label="See all", icon=":material/grid_view:", query_params={"run": store.id}
        )
    findings = list(
        store.findings.select(Selection(order="newest"), limit=NEWEST_NAMED if setup.class_names else NEWEST)
    )
    inspector.open_finding(finding_grid(findings, setup, key=f"newest-{store.id}", tile=76, arriving=active))
    if not findings:
        st.caption("None yet. Misread images appear here as they are found." if active else "None.")
    else:
        doubt = " Amber with ?: the referee doubts the label." if setup.referee else ""
        st.caption(f"{caption_key(setup)} Click one to inspect it.{doubt}")


def neuron_map(store: CampaignStore, setup: Setup) -> None:
    state = store.state("coverage")
    mapped = [name for name in setup.cells if f"coverage/{name}/by_neuron" in state]
    if not mapped:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        heading("Neuron map", "Each square is a neuron. The stronger its colour, the more of it is covered.")
        asked = st.button("Inspect a neuron", type="tertiary", icon=":material/search:", help="Or click its square.")
        spelling = st.selectbox("Criterion", mapped, key=f"map-{store.id}", label_visibility="collapsed", width=190)
    shares = state[f"coverage/{spelling}/by_neuron"]
    figure = charts.neuron_map(spelling, shares, setup)
    picked = chart(figure, key=f"neurons-{store.id}", alt=f"Coverage of each neuron under {spelling}", toolbar=False)
    neuron_view.open_neuron(0 if asked else picked.get("point"))
    if setup.dead:
        st.caption(
            f"× marks {plural(len(setup.dead), 'dead neuron')}, which never varied on the profile data. "
            f"They have no sections, so KMNC can reach at most {1 - len(setup.dead) / setup.neurons:.1%}."
        )


def yields(store: CampaignStore, setup: Setup) -> None:
    what = store.settings.strategy.operator
    with st.container(horizontal=True, vertical_alignment="center", height=38, border=False):
        heading(
            f"Yield per {what}",
            "An input is credited to the last step that made it. Gained: inputs that raised the guide.",
        )
    found = "confirmed" if setup.referee else "findings"
    rows = sorted(summary.mutator_yields(store), key=lambda row: -row[found])
    most = max(1, rows[0][found])
    markup.table(
        (what.title(), "Inputs", "Invalid", "Gained", "Failures", found.title()),
        [
            (
                row["mutator"],
                f"{row['inputs']:,}",
                *(f"{row[name] / max(1, row['inputs']):.0%}" for name in ("invalid", "gains")),
                f"{row['failures']:,}",
                markup.Bar(f"{row[found]:,}", row[found] / most),
            )
            for row in rows
        ],
    )


def search(store: CampaignStore, curve: Sequence[Progress], setup: Setup, active: bool) -> None:
    status.strip(store, curve, setup)
    left, right = st.columns([58, 42], gap="medium")
    with left:
        curves(store, curve, setup)
    with right:
        newest(store, setup, active)
    left, right = st.columns([58, 42], gap="medium")
    with left:
        neuron_map(store, setup)
    with right:
        yields(store, setup)


def measurement(store: CampaignStore, progress: Progress, setup: Setup) -> None:
    markup.stats(
        markup.Stat(each.spelling, *summary.coverage_text(each.spelling, progress.coverage[each.spelling], setup.cells),
                    each.summary())
        for each in store.settings.tracked
    )  # fmt: skip
    left, right = st.columns([42, 58], gap="medium")
    with left:
        heading(f"Coverage of {plural(setup.seeds, 'seed')}", criteria_help(store, setup))
        chart(charts.coverage_bars(progress, setup), key=f"bars-{store.id}", alt="The seeds' coverage", toolbar=False)
        st.caption(f"{setup.neurons:,} neurons, {store.settings.layers} layers.")
    with right:
        neuron_map(store, setup)


def wrong_seeds(store: CampaignStore, setup: Setup) -> None:
    panel = st.expander(summary.wrong_seeds_sentence(setup), key="wrong-seeds", on_change="rerun")
    if panel.open:
        with panel:
            st.caption("The model gets these wrong unchanged, so they are never fuzzed and count towards nothing.")
            markup.gallery(
                [
                    (seed.image, markup.answer_caption(seed.label, seed.prediction, setup.class_names), False)
                    for seed in store.wrong_seeds()[:120]
                ],
                columns=12 if setup.class_names else 20,
            )


def non_finite(store: CampaignStore, setup: Setup) -> None:
    heading("Non-finite outputs", "The model gave NaN or infinity on these. Only the first are kept.")
    markup.gallery(((each.image, f"{setup.class_name(each.label)} → NaN", True) for each in store.non_finite()), 16)


def has_results(store: CampaignStore) -> bool:
    return store.last_step() > 0


def body(store: CampaignStore, drawn_as: RunState, had_results: bool) -> None:
    now = status.rerun_if_changed(store, drawn_as)
    if has_results(store) != had_results:
        st.rerun()  # to tick more slowly from here on, and leave the cores to the campaign
    setup, curve = store.setup(), store.curve(CURVE_POINTS)
    with st.container():  # one slot however many notes there are, or the charts below would remount
        status.sentence(store, now, store.progress(), setup)
    if setup is None or not curve or (now.state.active and not had_results):
        if now.state.active:
            chart(charts.placeholder("The curves and findings will appear here."), key="waiting", alt="", toolbar=False)
        return
    if store.settings.budget.coverage_only:
        measurement(store, curve[-1], setup)
    else:
        search(store, curve, setup, now.state.active)
    if curve[-1].non_finite:
        non_finite(store, setup)
    if setup.wrong_seeds:
        wrong_seeds(store, setup)


header = st.container(horizontal=True, vertical_alignment="center")
header.title("Live", width="content")
store = runs.choose_campaign("Start a campaign, and its coverage curves and findings grow here.")
with header:
    badge = st.container()
    runs.run_picker(store)
    state = control.status(store).state
    with badge:
        status.badge(state)
    run_controls(store, state)
started = has_results(store)
tick = TICK_SECONDS if started else FIRST_TICK_SECONDS
st.fragment(body, run_every=tick if state.active else None)(store, state, started)
with st.expander("This run's settings"):
    if not store.settings.in_memory:
        st.code(to_command(store.settings), "shell", wrap_lines=True)
    st.download_button("Save as TOML", to_toml(store.settings), f"{store.id}.toml", on_click="ignore")
inspector.show_if_asked(store, Selection(order="newest"))
neuron_view.show_if_asked(store)
