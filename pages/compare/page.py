"""Compare: is the new model safer, are its old findings fixed, and which criterion or strategy works best?"""

from typing import ClassVar

import streamlit as st

from fuzzlens.diffs.store import DiffStore
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.study.store import StudyStore
from pages.campaign.overlay import overlay_view
from pages.components import layout
from pages.components.address import Address
from pages.diffs.watch import models_view
from pages.replays.watch import replay_view
from pages.study.watch import EXAMPLE, studies_view

VIEWS = {"models": models_view, "replay": replay_view, "studies": studies_view, "overlay": overlay_view}
TITLES = {"models": "Diff", "replay": "Replay", "studies": "Studies", "overlay": "Overlay runs"}


class CompareAddress(Address):
    """Only what decides the view. Each view reads and settles an address of its own, which has a `view` too."""

    resets: ClassVar = {"view": ("run", "runs")}

    view: str = ""
    runs: tuple[str, ...] = ()

    def implied_view(self) -> str:
        stores = [store for store in list_runs() if isinstance(store, DiffStore | StudyStore)]
        named = [store for store in stores if store.id == self.run]
        if not named and self.view in VIEWS:
            return self.view
        if not named and self.runs:
            return "overlay"
        is_study = self.run == EXAMPLE or any(isinstance(store, StudyStore) for store in (named or stores)[:1])
        return "studies" if is_study else "models"


address = CompareAddress.read()
view = address.implied_view()
header = layout.row()
with header:
    st.title("Compare", width="content")
    layout.switch("View", TITLES, **address.widget("view", view, str))
    st.space("stretch")
VIEWS[view](header)
