"""Starting a run from a page, and handing settings to the Campaign form."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import streamlit as st

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.runs import control, launching, worker
from fuzzlens.runs.catalogue import create_run, list_runs
from fuzzlens.runs.kinds import kind_of
from fuzzlens.runs.store import Store
from fuzzlens.settings.files import anchor_paths
from fuzzlens.settings.run import RunSettings
from pages.components import classroom, drafts, layout, navigation
from pages.components.messages import explained

S = TypeVar("S", bound=RunSettings)
_DOUBLE_CLICK_SECONDS = 2


@dataclass
class _LastStart:
    """The run that a tab started last. The two halves of a double click can reach `start` at once, in two threads."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    settings: RunSettings | None = None
    store: Store | None = None
    moment: float = 0

    def repeated_by(self, settings: RunSettings) -> Store | None:
        """That run, if a start of `settings` would only repeat it while it is still getting under way."""
        if self.store is None or settings != self.settings or not self.store.folder.exists():
            return None
        is_recent = time.monotonic() < self.moment + _DOUBLE_CLICK_SECONDS
        is_setting_up = control.status(self.store).state.active and self.store.last_step() == 0
        return self.store if is_recent or is_setting_up else None


def settings_from_form(kind: type[S], values: Mapping[str, Any]) -> S:
    """A form's values, validated. Relative paths start from the folder in which the dashboard was started."""
    for name in ("model", "data", "referee"):
        if values.get(name) == "":
            raise SettingsError(f"No {name} is given. Type its name or path, or choose one from the list.")
    settings = kind.build(anchor_paths(values, Path.cwd()))
    settings.require_same_task()
    return classroom.admit(settings)


def prepare_next_start() -> None:
    """Keeps a spare worker. One is not started beside a run at work, from which it would take a core for seconds."""
    newest = list_runs()[:1]
    with suppress(FuzzLensError):  # the run may be damaged
        if newest and control.status(newest[0]).state.active:
            return
    launching.keep_spare_worker()


def start(settings: RunSettings) -> None:
    """Launches a worker, and goes to the page that watches it."""
    visitor = classroom.current_visitor()
    last = st.session_state.setdefault("last-start", _LastStart())
    # Nothing in this block may call Streamlit, which would end the script there if a second click has come.
    with last.lock:
        store = last.repeated_by(settings)
        if store is None:
            classroom.require_room(visitor)
            store = create_run(classroom.admit(settings), visitor)
            control.launch(store)
            last.settings = settings
            last.store = store
            last.moment = time.monotonic()
    navigation.go_to(kind_of(store).page, run=store.id)


def check_and_start(settings: RunSettings) -> None:
    """Loads the model and the data here first, so that a mistake is shown beside the form and leaves no run."""
    with st.spinner("Checking the model and the data…"):
        worker.check(classroom.admit(settings))
    start(settings)


def fill_campaign_form(settings: CampaignSettings, origin: str) -> None:
    """Makes the Campaign form start afresh from `settings`. `origin` says to the user what they are."""
    drafts.put("form-settings", settings.plain())
    st.session_state["form-notice"] = f"The form below now holds {origin}."
    # The number is part of every widget's key, so a new one discards what the user had entered.
    drafts.restore("form-number")
    drafts.put("form-number", st.session_state.get("form-number", 0) + 1)


def campaign_form_filling() -> tuple[CampaignSettings | None, int]:
    """The settings that the Campaign form was last filled with, if any, and how often it has been filled."""
    drafts.restore("form-settings")
    drafts.restore("form-number")
    values = st.session_state.get("form-settings")
    return CampaignSettings.build(values) if values else None, st.session_state.get("form-number", 0)


def submit_button(label: str, kind: type[RunSettings], values: Mapping[str, Any]) -> None:
    """The button that ends a form, and checks and starts what it holds."""
    if layout.start_button(label):
        with explained():
            check_and_start(settings_from_form(kind, values))


def button(label: str, settings: Callable[[], RunSettings], **options: Any) -> None:
    """A button that starts a run whose `settings` check themselves. `options` are those of `layout.start_button`."""
    if layout.start_button(label, **options):
        with explained():
            with st.spinner("Checking the model and the data…"):
                checked = settings()
            start(checked)
