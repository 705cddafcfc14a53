"""Campaigns laid over each other, with the settings in which they differ."""

from collections.abc import Sequence

import streamlit as st

from fuzzlens.errors import FuzzLensError
from fuzzlens.presentation import summary
from fuzzlens.records import Progress, Setup
from fuzzlens.runs import CampaignStore, Selection, control, list_runs
from fuzzlens.study import overlay
from fuzzlens.study.measures import number_text
from pages.components import charts, markup, runs, status
from pages.components.custom import chart

MOST_RUNS = 8
TICK_SECONDS = 1.5
_TOTALS = {
    "confirmed": "Confirmed findings",
    "findings": "All findings",
    "failures": "Failures",
    "seeds_broken": "Seeds broken",
}


def _has_searched(store: CampaignStore) -> bool:
    try:
        return store.progress().inputs > 0
    except FuzzLensError:
        return False


def overlay_view() -> None:
    stores = {store.id: store for store in list_runs(CampaignStore) if _has_searched(store)}
    if not stores:
        runs.empty_state("No runs yet", "Run two campaigns, such as Adaptive and its random baseline, to overlay them.")
        return
    labels = runs.labels(list(stores.values()))
    if "overlaid" not in st.session_state:
        asked = [name for name in st.query_params.get_all("runs") if name in stores]
        st.session_state["overlaid"] = list(dict.fromkeys(asked or list(stores)[:2]))[:MOST_RUNS]
    chosen = st.multiselect(
        "Runs", labels, format_func=labels.__getitem__, key="overlaid", max_selections=MOST_RUNS,
        placeholder="Choose the runs to overlay", label_visibility="collapsed",
    )  # fmt: skip
    st.query_params["runs"] = chosen
    if chosen:
        picked = [stores[name] for name in chosen]
        active = any(control.status(store).state.active for store in picked)
        st.fragment(_body, run_every=TICK_SECONDS if active else None)(picked)


def _body(stores: Sequence[CampaignStore]) -> None:
    names = [f"{place}. {store.settings.title}" for place, store in enumerate(stores, start=1)]
    settings = [store.settings for store in stores]
    with st.container():
        status.notes(overlay.caveats(settings))
    left, right = st.columns([54, 46], gap="medium") if len(stores) <= 3 else (st.container(), st.container())
    with left:
        _curves(dict(zip(names, stores, strict=True)))
    with right:
        results = [_results(store) for store in stores]
        markup.table(("Result", *names), [(key, *(each[key] for each in results)) for key in results[0]])
        differences = overlay.differences(settings)
        if differences:
            rows = [(key.replace("_", " "), *values) for key, values in differences.items()]
            markup.table(("Settings that differ", *names), rows)
        elif len(stores) > 1:
            st.caption("Their settings are the same.")


def _setup(store: CampaignStore) -> Setup:
    setup = store.setup()
    assert setup is not None
    return setup


def _curves(stores: dict[str, CampaignStore]) -> None:
    curves = {name: store.curve(250) for name, store in stores.items()}
    criteria = dict.fromkeys(name for curve in curves.values() for name in curve[0].coverage)
    titles = _TOTALS | {name: f"Coverage: {name}" for name in criteria}
    with st.container(horizontal=True, vertical_alignment="center"):
        key = st.selectbox(
            "Show", titles, format_func=titles.__getitem__, key="overlay-y", label_visibility="collapsed"
        )
        against = st.segmented_control(
            "Plot against", ["inputs", "passes", "seconds"], default="passes", required=True, key="overlay-x",
            label_visibility="collapsed",
        )  # fmt: skip

    def value(point: Progress) -> float | None:
        return getattr(point, key) if key in _TOTALS else point.coverage.get(key)

    series = {
        name: ([getattr(point, against) for point in curve], list(map(value, curve))) for name, curve in curves.items()
    }
    shares = any(key in _setup(store).cells for store in stores.values())
    figure = charts.lines(series, against, f"{key} {against} {list(stores)}", height=400, shares=shares)
    chart(figure, key="overlay", alt=f"{titles[key]} against {against}")
    st.caption("One run each can differ by luck. A study repeats them, and tests the difference.")


def _results(store: CampaignStore) -> dict[str, str]:
    now, refereed = store.progress(), bool(_setup(store).referee)
    pairs, distance = store.findings.diversity(Selection(verdicts=["confirmed"] if refereed else ()))
    return {
        "Confirmed findings": f"{now.confirmed:,}" if refereed else summary.headline(now, refereed),
        "Failures": f"{now.failures:,}",
        "Seeds broken": f"{now.seeds_broken:,}" if _setup(store).seeds else "–",
        "Class pairs": f"{pairs:,}",
        "Mean L2 from the seed": number_text(distance) if distance else "–",
        "Passes": f"{now.passes:,}",
        "Seconds": number_text(now.seconds),
    }
