"""The models and the images that an address can name: those on offer, and those that a stored run has tested.

A link names them by a key, and never by a path, so following one cannot run code that the user has not run before.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import streamlit as st

from fuzzlens import library
from fuzzlens.diffs.store import DiffStore
from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.paths import in_classroom
from fuzzlens.repair.store import RepairStore
from fuzzlens.runs.catalogue import list_runs, open_store
from fuzzlens.runs.store import Store
from fuzzlens.settings import bundled
from fuzzlens.settings.data_options import OF_DATA
from fuzzlens.settings.model_options import OF_MODEL
from fuzzlens.settings.run import IN_MEMORY
from pages.components import drafts, navigation, sources
from pages.components.address import Address
from pages.components.messages import as_text

Part = Literal["model", "data"]
_FIELDS = {"model": [field for field in OF_MODEL if field != "only_layers"], "data": OF_DATA}
_OF_A_RUN = "~"  # begins the key of what is on offer only because a run has tested it


class SubjectAddress(Address):
    """The address of a page that may be about a model on some images, each named by a key of `choices`."""

    model: str = ""
    data: str = ""


@dataclass(frozen=True)
class Subject:
    """A model on some images. `values` are their settings, and `query` names them in a link."""

    title: str
    values: dict[str, Any]
    query: dict[str, str]

    @property
    def why_no_new_run(self) -> str:
        if any(self.values[part].startswith(IN_MEMORY) for part in _FIELDS):
            return "It rests on objects in a Python program, so start its runs there."
        if in_classroom() and self.values["data"] not in sources.known_data():
            return "These images are another visitor's."
        return ""

    def require_startable(self) -> None:
        if self.why_no_new_run:
            raise SettingsError(self.why_no_new_run)


class Subjects:
    """What there is to choose from at this moment, with the runs of each pair.

    Attributes:
        titles: for models and for data, a different title by each key.
    """

    def __init__(self) -> None:
        self.titles: dict[Part, dict[str, str]] = {"model": sources.known_models(), "data": sources.known_data()}
        self._values: dict[str, dict[str, dict[str, Any]]] = {
            part: {key: {part: key} for key in titles} for part, titles in self.titles.items()
        }
        self._runs: list[tuple[Store, str, str]] = []
        for store in reversed(list_runs()):  # the oldest first, so that a new run changes no title
            with suppress(FuzzLensError):  # a damaged run must not take the others with it
                for settings in _tested_by(store):
                    self._runs.append((store, self._add("model", settings, store), self._add("data", settings, store)))

    def _add(self, part: Part, settings: Mapping[str, Any], store: Store) -> str:
        values = _given(part, settings)
        if values == {part: values[part]} and values[part] in self.titles[part]:
            return values[part]
        # All objects of Python programs go by much the same name.
        identity = (digest(store, part) or store.id) if values[part].startswith(IN_MEMORY) else ""
        key = _OF_A_RUN + hashlib.sha256(f"{values}{identity}".encode()).hexdigest()[:10]
        if key not in self.titles[part]:
            title = library.model_title(values[part], values.get("weights"))
            if title in self.titles[part].values() or values[part] in self.titles[part]:
                title += f", as on {store.created:%d %b %H:%M:%S}"
            self.titles[part][key] = f"{title} {key}" if title in self.titles[part].values() else title
            self._values[part][key] = values
        return key

    def keys_of(self, run_id: str) -> dict[str, str]:
        """The `model` and the `data` of a run; of a diff, its new model. It is empty for a run with no one model."""
        found = [{"model": model, "data": data} for store, model, data in self._runs if store.id == run_id]
        return found[-1] if found else {}

    def data_for(self, model: str, chosen: str = "") -> str:
        """The images to show a model on, where `chosen` were shown so far: those of its latest run, if it has any."""
        tested = [data for _, other, data in self._runs if other == model]
        if tested:
            return chosen if chosen in tested else tested[-1]
        is_own = chosen and chosen not in bundled.DATA
        return chosen if is_own else sources.data_for(model) or chosen

    def has(self, keys: Mapping[str, str]) -> bool:
        return all(keys.get(part) in titles for part, titles in self.titles.items())

    def get(self, model: str, data: str) -> Subject:
        for part, key in zip(self.titles, (model, data), strict=True):
            if key not in self.titles[part]:
                raise SettingsError(f"There is no {part} {key[:60]!r} here. It may have been deleted.")
        values = self._values["model"][model] | self._values["data"][data] | corrections(model, data)
        title = f"{self.titles['model'][model]} on {self.titles['data'][data]}"
        return Subject(title, values, {"model": model, "data": data})

    def runs_of(self, subject: Subject) -> list[Store]:
        """Its runs of every kind, the newest first."""
        wanted = {part: self._keys_with(part, subject) for part in self.titles}
        found = {run.id: run for run, model, data in self._runs if model in wanted["model"] and data in wanted["data"]}
        return list(found.values())[::-1]

    def _keys_with(self, part: Part, subject: Subject) -> list[str]:
        """A corrected subject's runs are filed under a key of their own."""
        values = _given(part, subject.values)
        if values == self._values[part][subject.query[part]]:
            return [subject.query[part]]
        return [key for key, others in self._values[part].items() if others == values]


def _given(part: Part, settings: Mapping[str, Any]) -> dict[str, Any]:
    values = {field: settings.get(field) for field in (part, *_FIELDS[part])}
    plain = {field: list(value) if isinstance(value, tuple) else value for field, value in values.items()}
    return {field: value for field, value in plain.items() if value not in (None, "", [])}


def _tested_by(store: Store) -> list[dict[str, Any]]:
    """The settings of each model that a run is about."""
    if isinstance(store, RepairStore):
        report = store.meta("report")  # which outlasts the runs that it learnt from
        with suppress(FuzzLensError):
            return _tested_by(open_store(store.settings.runs[0]))
        return [store.as_it_ran(report["campaign"])] if report else []
    values = dict(store.settings)
    if isinstance(store, DiffStore):
        return [values, values | store.settings.new_options | {"model": store.settings.new_source}]
    return [values] if "model" in values and not isinstance(store, GeneratorStore) else []


def digest(store: Store, part: Part) -> str:
    """What identifies the model or the data that a run has loaded. It is empty if that is not known."""
    setups = (run.meta("setup") or {} for run in [store, *map(open_store, store.parts())])
    return next(filter(None, (setup.get("hashes", {}).get(part) for setup in setups)), "")


def corrections(model: str, data: str) -> dict[str, Any]:
    """What has been corrected after a health check, where there is no entry of the library to keep it."""
    return drafts.entries().get(f"corrections.{model}.{data}", {})


def keep_corrections(subject: Subject, values: Mapping[str, Any]) -> None:
    model, data = subject.query["model"], subject.query["data"]
    drafts.put(f"corrections.{model}.{data}", corrections(model, data) | dict(values))


def link_to_model(store: Store) -> None:
    """The way from one result to all the others of its model."""
    navigation.link("models", as_text(library.title(store.subject)), ":material/arrow_back:", run=store.id)


def heading(title: str, address: SubjectAddress) -> Subject:
    """The top of a form for the address's model."""
    subject = Subjects().get(address.model, address.data)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(title, width="content")
        navigation.link("models", as_text(subject.title), ":material/arrow_back:", **subject.query)
    subject.require_startable()
    return subject
