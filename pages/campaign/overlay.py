"""The Overlay view: campaigns on one chart, beside their results and the settings in which they differ."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Literal

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fuzzlens.campaign import overlay
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.sentences import headline
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import discoveries
from fuzzlens.errors import FuzzLensError
from fuzzlens.records import Progress
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.study.measures import number_text
from fuzzlens.views.plotly import line_chart
from fuzzlens.views.view import Curves, Series
from pages.components import charts, layout, numbers
from pages.components.address import Address
from pages.components.messages import empty_state, notes
from pages.components.run_choice import no_such_run, run_labels

MAX_RUNS = 8
TICK_SECONDS = 1.5
_CURVE_POINTS = 250
_MAX_RUNS_BESIDE_CHART = 3  # the tables of more go below it
_TOTALS = {
    "weaknesses": "Weaknesses",
    "confirmed": "Confirmed findings",
    "findings": "All findings",
    "failures": "Failures",
    "seeds_broken": "Seeds broken",
}


class OverlayAddress(Address):
    """The `runs` on one chart, which has the quantity `show` `against` a measure of their work."""

    view: str = ""
    runs: tuple[str, ...] = ()
    show: str = ""
    against: Literal["inputs", "passes", "seconds"] = "passes"


def overlay_view(header: DeltaGenerator) -> None:
    address = OverlayAddress.read()
    stores = {store.id: store for store in list_runs(CampaignStore) if _has_searched(store)}
    if not stores and not address.runs:
        address.settle(view="overlay")
        empty_state("No runs yet", "Run two campaigns, such as Adaptive and its random baseline, to overlay them.")
    # With no `show`, this is a first visit. With one, the user has taken every run away.
    runs = list(dict.fromkeys(address.runs))[:MAX_RUNS] or ([] if address.show else list(stores)[:2])
    chosen = [stores[run_id] for run_id in runs if run_id in stores]
    titles = _quantities(chosen)
    address = address.settle(view="overlay", runs=runs, show=address.show if address.show in titles else "weaknesses")
    missing = {run_id: f"{run_id} (deleted)" for run_id in runs if run_id not in stores}
    labels = run_labels(stores.values()) | missing
    st.multiselect(
        "Runs",
        labels,
        format_func=labels.__getitem__,
        max_selections=MAX_RUNS,
        placeholder="Choose the runs to overlay",
        label_visibility="collapsed",
        **address.widget("runs"),
    )
    notes([no_such_run(run_id) for run_id in missing])
    if chosen:
        any_active = any(control.status(store).state.active for store in chosen)
        st.fragment(_compare, run_every=TICK_SECONDS if any_active else None)(address, chosen, titles)


def _quantities(stores: Sequence[CampaignStore]) -> dict[str, str]:
    criteria = {name: f"Coverage: {name}" for store in stores for name in store.progress().coverage}
    return _TOTALS | criteria


def _has_searched(store: CampaignStore) -> bool:
    try:
        return store.progress().inputs > 0
    except FuzzLensError:
        return False


def _compare(address: OverlayAddress, stores: Sequence[CampaignStore], titles: Mapping[str, str]) -> None:
    by_name = {f"{number}. {store.settings.title}": store for number, store in enumerate(stores, start=1)}
    with st.container():
        notes(overlay.caveats([store.settings for store in stores]))
    if len(stores) <= _MAX_RUNS_BESIDE_CHART:
        chart_area, table_area = st.columns([54, 46], gap="medium")
    else:
        chart_area = st.container()
        table_area = st.container()
    with chart_area:
        _chart(address, by_name, titles)
    with table_area:
        _results_table(by_name)
        _differences_table(by_name)


def _chart(address: OverlayAddress, stores: Mapping[str, CampaignStore], titles: Mapping[str, str]) -> None:
    with layout.row():
        address.select("show", "Show", titles)
        address.switch("against", "Plot against", charts.X_AXES)
    quantity, against = address.show, address.against
    series = {}
    for name, store in stores.items():
        curve = store.curve(_CURVE_POINTS)
        series[name] = Series(charts.x_values(curve, against), _values(store, curve, quantity))
    is_share = any(quantity in store.require_setup().cells for store in stores.values())
    figure = line_chart(
        Curves(series, against, has_shares=is_share), f"{quantity} {against} {list(stores)}", height=400
    )
    charts.live_chart(figure, key="overlay", alt=f"{titles[quantity]} against {against}")
    st.caption("One run each can differ by luck. A study repeats them, and tests the difference.")


def _values(store: CampaignStore, curve: Sequence[Progress], quantity: str) -> list[float | None]:
    """None stands for what the run does not measure: a criterion that it does not track, or a referee's verdict."""
    if quantity == "weaknesses":
        first_inputs = [weakness.input for weakness in discoveries(store)]
        return [bisect_right(first_inputs, point.inputs) for point in curve]
    if quantity == "confirmed" and not store.require_setup().referee:
        return [None] * len(curve)
    return [getattr(point, quantity) if quantity in _TOTALS else point.coverage.get(quantity) for point in curve]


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
        "Weaknesses": f"{len(discoveries(store)):,}{'' if setup.referee else ', unchecked'}",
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
