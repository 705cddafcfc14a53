"""The Overlay view: campaigns on one chart, beside their results and the settings in which they differ."""

from collections.abc import Mapping, Sequence

import streamlit as st

from fuzzlens.campaign import overlay
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.sentences import headline
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import FuzzLensError
from fuzzlens.records import Progress
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.study.measures import number_text
from fuzzlens.views.plotly import line_chart
from fuzzlens.views.view import Curves, Series
from pages.components import charts, layout, numbers
from pages.components.messages import empty_state, notes
from pages.components.run_choice import run_labels

MAX_RUNS = 8
TICK_SECONDS = 1.5
_CURVE_POINTS = 250
_MAX_RUNS_BESIDE_CHART = 3  # the tables of more go below it
# Fields of `Progress` that can be plotted, with their titles.
_TOTALS = {
    "confirmed": "Confirmed findings",
    "findings": "All findings",
    "failures": "Failures",
    "seeds_broken": "Seeds broken",
}


def overlay_view() -> None:
    stores = {store.id: store for store in list_runs(CampaignStore) if _has_searched(store)}
    if not stores:
        empty_state("No runs yet", "Run two campaigns, such as Adaptive and its random baseline, to overlay them.")
        return
    chosen = [stores[run_id] for run_id in _choose_runs(run_labels(stores.values()))]
    if chosen:
        any_active = any(control.status(store).state.active for store in chosen)
        st.fragment(_compare, run_every=TICK_SECONDS if any_active else None)(chosen)


def _has_searched(store: CampaignStore) -> bool:
    try:
        return store.progress().inputs > 0
    except FuzzLensError:
        return False


def _choose_runs(labels: Mapping[str, str]) -> list[str]:
    """The ids to overlay, which are kept in the URL. At first they are the URL's, or else the two newest."""
    if "overlaid" not in st.session_state:
        asked = [run_id for run_id in dict.fromkeys(st.query_params.get_all("runs")) if run_id in labels]
        st.session_state["overlaid"] = asked[:MAX_RUNS] or list(labels)[:2]
    chosen = st.multiselect(
        "Runs",
        labels,
        format_func=labels.__getitem__,
        key="overlaid",
        max_selections=MAX_RUNS,
        placeholder="Choose the runs to overlay",
        label_visibility="collapsed",
    )
    st.query_params["runs"] = chosen
    return chosen


def _compare(stores: Sequence[CampaignStore]) -> None:
    by_name = {f"{number}. {store.settings.title}": store for number, store in enumerate(stores, start=1)}
    with st.container():
        notes(overlay.caveats([store.settings for store in stores]))
    if len(stores) <= _MAX_RUNS_BESIDE_CHART:
        chart_area, table_area = st.columns([54, 46], gap="medium")
    else:
        chart_area = st.container()
        table_area = st.container()
    with chart_area:
        _chart(by_name)
    with table_area:
        _results_table(by_name)
        _differences_table(by_name)


def _chart(stores: Mapping[str, CampaignStore]) -> None:
    curves = {name: store.curve(_CURVE_POINTS) for name, store in stores.items()}
    titles = dict(_TOTALS)
    for curve in curves.values():
        titles |= {criterion: f"Coverage: {criterion}" for criterion in curve[0].coverage}
    with layout.row():
        quantity = layout.select("Show", titles, key="overlay-y")
        against = layout.switch("Plot against", charts.X_AXES, default="passes", key="overlay-x")
    series = {
        name: Series([getattr(point, against) for point in curve], [_value(point, quantity) for point in curve])
        for name, curve in curves.items()
    }
    is_share = any(quantity in store.require_setup().cells for store in stores.values())
    figure = line_chart(
        Curves(series, against, has_shares=is_share), f"{quantity} {against} {list(stores)}", height=400
    )
    charts.live_chart(figure, key="overlay", alt=f"{titles[quantity]} against {against}")
    st.caption("One run each can differ by luck. A study repeats them, and tests the difference.")


def _value(point: Progress, quantity: str) -> float | None:
    """A total, or the coverage under a criterion, which is None for a run that did not track it."""
    return getattr(point, quantity) if quantity in _TOTALS else point.coverage.get(quantity)


def _results_table(stores: Mapping[str, CampaignStore]) -> None:
    columns = [_results(store) for store in stores.values()]
    rows = [(title, *(column[title] for column in columns)) for title in columns[0]]
    numbers.table(("Result", *stores), rows)


def _results(store: CampaignStore) -> dict[str, str]:
    progress = store.progress()
    setup = store.require_setup()
    if setup.referee:
        found = f"{progress.confirmed:,}"
        counted = Selection(verdicts=["confirmed"])
    else:
        found = headline(progress, refereed=False)
        counted = Selection()
    class_pairs, distance = store.findings.diversity(counted)
    return {
        "Confirmed findings": found,
        "Failures": f"{progress.failures:,}",
        "Seeds broken": f"{progress.seeds_broken:,}" if setup.seeds else "–",
        "Class pairs": f"{class_pairs:,}",
        "Mean L2 from the seed": number_text(distance) if distance else "–",
        "Passes": f"{progress.passes:,}",
        "Seconds": number_text(progress.seconds),
    }


def _differences_table(stores: Mapping[str, CampaignStore]) -> None:
    differences = overlay.differences([store.settings for store in stores.values()])
    if differences:
        rows = [(field.replace("_", " "), *values) for field, values in differences.items()]
        numbers.table(("Settings that differ", *stores), rows, numeric=False)
    elif len(stores) > 1:
        st.caption("Their settings are the same.")
