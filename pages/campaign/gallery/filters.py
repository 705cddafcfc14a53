"""The Gallery's filters. All are kept in the URL: most through a widget, and the rest by a click on the overview."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import streamlit as st

from fuzzlens.campaign.selection import ORDERS, Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import VERDICTS, Setup
from pages.components.messages import as_text

# Fields of `Selection`, with their names in the URL.
_WITH_A_WIDGET = {"labels": "label", "predictions": "prediction"}
_ONLY_IN_THE_URL = {"seeds": "seed", "causes": "cause", "region": "region", "needs": "needs"}
_WEAKNESS = "weakness"  # narrows the grid alone, as in `weakness=3:8:fog`
_REVIEWED = {"any": None, "not yet": False, "done": True}
_NO_FILTERS: dict[str, Any] = {"label": [], "prediction": [], "mutator": [], "verdict": [], "review": "any"}
_MAX_VALUES = 50
_MAX_CHARACTERS = 80
_LARGEST_SEED_ID = 2**62  # SQLite raises for an integer that is too large


def forget_those_of_another_run(store: CampaignStore) -> None:
    """Streamlit keeps the widgets' values when the run changes. A first visit keeps those of its link."""
    if st.session_state.get("filtered-run", store.id) != store.id:
        st.session_state.update(_NO_FILTERS)
        for parameter in (*_ONLY_IN_THE_URL.values(), _WEAKNESS):
            st.query_params.pop(parameter, None)
    st.session_state["filtered-run"] = store.id


def filter_row(store: CampaignStore, setup: Setup) -> Selection:
    true_classes, predicted_classes = store.findings.classes()
    operator = store.settings.strategy.operator
    with st.container(horizontal=True):
        labels = _any_of("True class", "label", true_classes, "What the image should show.", setup.class_name)
        predictions = _any_of(
            "Predicted class", "prediction", predicted_classes, "What the model says.", setup.class_name
        )
        mutators = _any_of(operator.title(), "mutator", setup.operators, "Anywhere in the lineage.")
        hint = "Confirmed: the referee, a second model, is sure that the image still shows its true class; or you are."
        verdicts = _any_of("Verdict", "verdict", _possible_verdicts(store, setup), hint)
        review = _one_of("Your review", "review", _REVIEWED, "Open a finding to review it.")
        # Most of a survey's oldest findings are doubtful, since it begins with strong changes.
        first_order = "confirmed first" if store.settings.strategy.seeks_weaknesses else "oldest"
        orders = dict.fromkeys([first_order, *ORDERS])
        order = _one_of("Sort by", "sort", orders, "Closest: the smallest change from the seed.")
    return Selection(
        labels=labels,
        predictions=predictions,
        mutators=mutators,
        verdicts=verdicts,
        reviewed=_REVIEWED[review],
        order=order,
        seeds=[seed for seed in _from_url("seeds", int) if abs(seed) < _LARGEST_SEED_ID],
        causes=_from_url("causes", str),
        region=_region_from_url(),
        needs=_from_url("needs", str),
    )


def _possible_verdicts(store: CampaignStore, setup: Setup) -> list[str]:
    counts = store.counts()
    is_possible = {"unchecked": not setup.referee or counts.unchecked > 0, "waiting": counts.waiting > 0}
    return [verdict for verdict in VERDICTS if is_possible.get(verdict, True)]


def chosen_weakness() -> str:
    return st.query_params.get(_WEAKNESS, "")


def choose_weakness(spelling: str) -> None:
    """Narrows the grid to a weakness, or widens it again if that one was chosen already."""
    if spelling == chosen_weakness():
        del st.query_params[_WEAKNESS]
    else:
        st.query_params[_WEAKNESS] = spelling


def within_chosen_weakness(selection: Selection) -> Selection:
    """The selection, narrowed to the weakness in the URL if that can be read."""
    match = re.fullmatch(r"([0-9]{1,9}):([0-9]{1,9}):(.{1,400})", chosen_weakness())
    if match is None:
        return selection
    label, prediction, needs = match.groups()
    return replace(selection, labels=[int(label)], predictions=[int(prediction)], needs=needs.split(":"))


def _any_of(label: str, parameter: str, options: Iterable[Any], hint: str, title: Callable[[Any], str] = str) -> list:
    return st.multiselect(
        label, options, format_func=title, key=parameter, bind="query-params", placeholder="Any", help=hint
    )


def _one_of(label: str, parameter: str, options: Iterable[str], hint: str) -> str:
    return st.selectbox(label, options, key=parameter, bind="query-params", help=hint)


def _from_url(field: str, parse: Callable[[str], Any]) -> list[Any]:
    """A filter's values in the URL, or none if one of them cannot be read."""
    texts = st.query_params.get_all(_ONLY_IN_THE_URL[field])[:_MAX_VALUES]
    try:
        return [parse(text[:_MAX_CHARACTERS]) for text in texts]
    except ValueError:
        return []


def _region_from_url() -> list[float]:
    """The left, right, bottom and top of a box on the map, or nothing."""
    edges = _from_url("region", float)
    is_box = len(edges) == 4 and all(map(math.isfinite, edges))
    return edges if is_box else []


def set_filters(filters: Mapping[str, list[Any]]) -> None:
    """Sets fields of the `Selection` that the page is next drawn with. An empty list clears one."""
    for field, values in filters.items():
        if field in _WITH_A_WIDGET:
            st.session_state[_WITH_A_WIDGET[field]] = values
        else:
            st.query_params[_ONLY_IN_THE_URL[field]] = [str(value) for value in values]


def clear_buttons(selection: Selection) -> None:
    """A button for each filter that is set and has no widget, which shows it and clears it."""
    titles = {
        "seeds": f"Seed {', '.join(map(str, selection.seeds))}",
        "causes": ", ".join(selection.causes),
        "region": "Part of the map",
        "needs": f"Needs {' and '.join(selection.needs)}",
    }
    if chosen_weakness():
        del titles["needs"]
        if st.button("One weakness", icon=":material/close:", key="clear-weakness"):
            del st.query_params[_WEAKNESS]
            st.rerun()
    for field, title in titles.items():
        if getattr(selection, field) and st.button(as_text(title), icon=":material/close:", key=f"clear-{field}"):
            set_filters({field: []})
            st.rerun()
