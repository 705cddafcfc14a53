"""The Gallery's filters: a widget for most, and a chip for each that a click on the overview has set."""

from collections.abc import Iterable

import streamlit as st

from fuzzlens.campaign.selection import ORDERS
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import VERDICTS, Setup
from pages.campaign.address import REVIEWED, GalleryAddress, class_titles, seed_name
from pages.components.messages import as_text

_VERDICT_HELP = "Confirmed: the referee, a second model, is sure that the image still shows its true class; or you are."


def filter_row(address: GalleryAddress, store: CampaignStore, setup: Setup) -> None:
    def any_of(label: str, field: str, options: Iterable[str], hint: str | None = None) -> None:
        offered = list(dict.fromkeys([*options, *getattr(address, field)]))
        st.multiselect(label, offered, placeholder="Any", help=hint, **address.widget(field))

    titles = class_titles(setup)
    labels, predictions = store.findings.classes()
    with st.container(horizontal=True, key="filters"):
        any_of("True class", "label", [titles[label] for label in labels])
        any_of("Predicted class", "prediction", [titles[prediction] for prediction in predictions])
        any_of(store.settings.strategy.operator.title(), "mutator", setup.operators, "Anywhere in the lineage.")
        any_of("Verdict", "verdict", _possible_verdicts(store, setup), _VERDICT_HELP)
        st.selectbox("Your review", REVIEWED, **address.widget("review"))
        st.selectbox("Sort by", ORDERS, **address.widget("sort", address.order(store), str))


def _possible_verdicts(store: CampaignStore, setup: Setup) -> list[str]:
    counts = store.counts()
    is_possible = {"unchecked": not setup.referee or counts.unchecked > 0, "waiting": counts.waiting > 0}
    return [verdict for verdict in VERDICTS if is_possible.get(verdict, True)]


def chips(address: GalleryAddress, store: CampaignStore, setup: Setup) -> None:
    """A button for each filter that is set and has no widget, which names it and clears it."""
    titles = {
        "seed": ", ".join(seed_name(store, seed) for seed in address.seed),
        "cause": ", ".join(address.cause),
        "region": "Part of the map",
        "needs": f"Needs {' and '.join(address.needs)}",
    }
    if weakness := address.open_weakness(store, setup):
        titles["weakness"] = weakness.title
    for field, title in titles.items():
        if getattr(address, field) and st.button(as_text(title), icon=":material/close:", key=f"clear-{field}"):
            address.go(**{field: None})
