"""Models: what is known about one model on its images, and what else is stored?"""

import streamlit as st

from fuzzlens.assessments.store import AssessmentStore
from fuzzlens.paths import in_classroom
from fuzzlens.runs.catalogue import list_runs
from pages.components import layout, run_choice
from pages.components.messages import explained
from pages.components.subjects import Part, Subjects
from pages.models.add_images import add_images
from pages.models.add_model import add_model
from pages.models.address import ModelsAddress
from pages.models.health_check import health_check
from pages.models.mutators_tab import mutators_tab
from pages.models.results import results
from pages.models.stored_tab import stored_tab

TITLES = {"results": "Results", "check": "Health check", "mutators": "Your mutators", "stored": "Everything stored"}
DIALOGS = {"model": add_model, "data": add_images}
if in_classroom():  # these would run a visitor's code
    del TITLES["mutators"], DIALOGS["model"]


def settled(address: ModelsAddress, subjects: Subjects) -> ModelsAddress:
    """A link to any run opens its model. With none named, that is the model last seen, or else the newest run's."""
    keys = {"model": address.model, "data": address.data}
    if address.run:
        keys = subjects.keys_of(address.run) or run_choice.say_missing(address, run_choice.no_such_run(address.run))
    elif not address.model and not address.data:
        newest = (subjects.keys_of(store.id) for store in list_runs())
        keys = next(filter(subjects.has, [st.session_state.get("last-subject", {}), *newest]), keys)
    elif not address.data:
        keys["data"] = subjects.data_for(address.model)
    st.session_state["last-subject"] = keys
    is_assessment = any(store.id == address.run for store in list_runs(AssessmentStore))
    has_runs = subjects.has(keys) and subjects.runs_of(subjects.get(**keys))
    view = address.view if address.view in TITLES else "results" if has_runs else "check"
    return address.settle(**keys, run=address.run if is_assessment else "", view=view)


def choose(part: Part, label: str, placeholder: str, add_label: str, *, is_next_step: bool) -> None:
    titles = subjects.titles[part]
    chosen = getattr(address, part) if getattr(address, part) in titles else None
    widget = address.widget(part, chosen, lambda key: key)

    def on_change() -> None:
        key = st.session_state[widget["key"]] or ""
        data = subjects.data_for(key, address.data) if part == "model" else key
        address.go(**{"model": address.model, "data": data, part: key})

    layout.select(label, titles, index=None, placeholder=placeholder, **widget | {"on_change": on_change})
    if part in DIALOGS and st.button(add_label, icon=":material/add:", type=layout.button_type(is_next_step)):
        address.go(add=part)


header = layout.row()
header.title("Models", width="content")
subjects = Subjects()
address = settled(ModelsAddress.read(), subjects)
with header:
    choose("model", "Model", "Choose a model", "Add a model", is_next_step=not address.model)
    choose("data", "Images", "Choose images", "Add images", is_next_step=bool(address.model) and not address.data)

if address.add in DIALOGS:
    title = "Add a model" if address.add == "model" else "Add images"
    st.dialog(title, width="large", on_dismiss=lambda: address.go(add=None))(DIALOGS[address.add])(address)
    st.stop()  # behind it, a run that ends would draw the page again, and lose what is being typed

with address.tabs("view", TITLES), explained():
    if address.view == "mutators":
        mutators_tab()
    elif address.view == "stored":
        stored_tab(address)
    elif not address.model or not address.data:
        st.info("Choose or add a model and some images.")
    elif address.view == "check":
        health_check(address, subjects.get(address.model, address.data))
    else:
        subject = subjects.get(address.model, address.data)
        results(address, subject, subjects.runs_of(subject))
